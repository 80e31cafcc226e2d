"""What a run's folder holds, as a summary and a table."""

import json
import math
from collections import Counter
from pathlib import Path

import numpy as np

from nextprobe.jobs.viewing import story
from nextprobe.profiles.run_page import RunView
from nextprobe.solvers.numeric.autopilot import Autopilot
from nextprobe.solvers.numeric.engine import Engine
from nextprobe.solvers.numeric.environment import Environment
from nextprobe.solvers.numeric.result import Status, make_result
from nextprobe.solvers.numeric.space import make_space
from nextprobe.solvers.numeric.store import INTERRUPTED, PENDING, read_run


def view_run(folder: Path) -> RunView:
    """Read a run, which may still be going on."""
    contents = read_run(folder)
    problem, settings = (json.loads(contents.facts[key]) for key in ("problem", "settings"))
    space = make_space(problem["x0"], problem["bounds"])
    env = Environment(space, settings["budget"], np.random.default_rng(0))
    engine = Engine(env, Autopilot())
    contents.restore(engine)
    status = Status(int(contents.facts.get("status", Status.RUNNING)))
    if status == Status.RUNNING and not env.remaining and not env.pending:
        status = Status.BUDGET
    result = make_result(engine, status, env.spent, settings["target"])
    usual = [f"x{k}" for k in range(len(space.x0))]
    names = problem.get("names", usual)
    frame = result.history.to_frame().rename(columns=dict(zip(usual, names, strict=True)))
    statuses = Counter(row.status for row in contents.rows)
    summary = {
        "name": folder.resolve().name,
        "x": dict(zip(names, result.x.tolist(), strict=True)),
        "fun": result.fun if math.isfinite(result.fun) else None,
        "fun_error": result.fun_error if math.isfinite(result.fun_error) else None,
        "success": result.success,
        "status": result.status,
        "message": result.message,
        "budget": env.budget,
        "spent": env.spent,
        "given": len(contents.rows) - env.spent,
        "failed": int(frame["failed"].sum()),
        "pending": statuses[PENDING],
        "interrupted": statuses[INTERRUPTED],
        "tools": dict(Counter(frame["tool"])),
    }
    if "agent" in contents.facts:
        summary |= story.accounts(frame, contents.replies, engine.agent_stop)
    return RunView(summary, frame, story.tell_steps(frame, contents.steps, contents.replies))
