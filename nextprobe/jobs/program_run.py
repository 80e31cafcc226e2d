"""The run of a job, whose objective is an external program or a user's function."""

import hashlib
import json
import math
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from nextprobe.core import journal
from nextprobe.core.errors import InputError
from nextprobe.core.files import home
from nextprobe.core.model.settings import Model
from nextprobe.core.types import Array
from nextprobe.core.workspace.confinement import Grants
from nextprobe.core.workspace.pool import Workspaces
from nextprobe.evaluators.program import Function, Program, ProgramFailed
from nextprobe.evaluators.running import names_function
from nextprobe.jobs.earlier import read_earlier
from nextprobe.jobs.job import Job
from nextprobe.solvers.numeric.history import History
from nextprobe.solvers.numeric.rounds import Rounds
from nextprobe.solvers.numeric.run import Run
from nextprobe.solvers.numeric.space import Space, make_space
from nextprobe.solvers.numeric.stopping import Stopping
from nextprobe.solvers.opening import open_run

# A program that fails this often before its first value is taken to be broken, not flaky.
MOST_OPENING_FAILURES = 8


def run_job(job: Job, folder: Path) -> Path:
    """Run or resume a job whose paths start from `folder`; return the run's folder."""
    controller = job.agent.to_agent() if job.agent else job.controller
    model = job.agent.to_model() if job.agent and job.agent.model else None
    with open_job(job, folder, controller, model) as (run, rounds, run_dir):
        rounds.finish(run)
    return run_dir


@contextmanager
def open_job(
    job: Job, folder: Path, controller: Any, model: Model | None = None
) -> Iterator[tuple[Run, Rounds, Path]]:
    """The job's run, new or resumed, what evaluates its points, and its folder."""
    names, space, stack = list(job.variables), _space(job), ExitStack()
    workspaces = None
    objective: Callable[[Array], float]
    if names_function(job.command):
        objective = Function(job.command[0], folder, job.timeout)
    else:
        grants = Grants(writable=[folder / path.expanduser() for path in job.allow_write])
        workspaces = Workspaces(folder, grants, None, private=job.workers > 1)
        stack.enter_context(closing(workspaces))
        program = Program(job.command, names, workspaces, job.timeout)
        objective = stack.enter_context(closing(program))
    earlier = None
    if job.history:
        earlier = read_earlier(folder / job.history.expanduser(), names, job.value_column)
    # Only a hash of the command is stored, because it may hold a key.
    identity = {"names": names, "command": _digest(job.command)}
    usual = home() / "runs" / _digest([identity, space.describe(), str(folder)])
    run_dir = folder / job.run_dir.expanduser() if job.run_dir else usual
    if workspaces:
        workspaces.keep_in(run_dir)
    rounds = Rounds(objective, (), job.workers, "skip", None)
    run: Run = open_run(
        space,
        job.budget,
        controller,
        model=model,
        noisy=job.noisy,
        seed=job.seed,
        stopping=Stopping(job.target, job.max_time, lambda _: _is_broken(run.env.history)),
        history=earlier,
        run_dir=run_dir,
        identity=identity,
    )
    resumed = f", resumed after {run.env.spent} evaluations" if run.env.spent else ""
    print(f"Run: {run_dir}{resumed}", file=sys.stderr)
    with closing(run), stack:
        yield run, rounds, run_dir
    if _is_broken(history := run.env.history):
        # Set aside, so that the mended program starts with a whole budget and no false failures.
        (run_dir / journal.FILE).replace(run_dir / f"broken-{journal.FILE}")
        cause = history.errors[0].partition(": ")[2]
        raise InputError(
            f"The program failed at each of the first {len(history)} points: {cause}. Mend it, or "
            "let it give nan where it cannot work, and run again."
        )


def _space(job: Job) -> Space:
    variables = job.variables.values()
    start, bounds = [v.first for v in variables], [(v.low, v.high) for v in variables]
    space = make_space(start, bounds)
    if not any(v.scale for v in variables):
        return space
    guessed = iter(space.scale.tolist())
    usual = [next(guessed) if free else 1.0 for free in space.free]
    return make_space(
        space.x0, bounds, [v.scale or s for v, s in zip(variables, usual, strict=True)]
    )


def _is_broken(history: History) -> bool:
    return (
        history.least == math.inf
        and len(history.errors) == len(history) >= MOST_OPENING_FAILURES
        and all(error.startswith(ProgramFailed.__name__) for error in history.errors.values())
    )


def _digest(plain: object) -> str:
    return hashlib.sha256(json.dumps(plain).encode()).hexdigest()[:12]
