"""One trial as a plain function."""

import random
import traceback
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from nextprobe.core.excerpts import one_line
from nextprobe.core.model.errors import Outage, Overflow, Refused
from nextprobe.evaluators.features import Instance
from nextprobe.evaluators.libraries import open_library
from nextprobe.tasks.setup.manifest import Manifest, Trial
from nextprobe.tasks.storage.journals import journal_folders
from nextprobe.tasks.storage.spool import (
    COMPLETED,
    ERROR,
    OUTAGE,
    Row,
    Spool,
    raise_if_disk_full,
    read,
)
from nextprobe.tasks.trials.agent_trial import AgentTrial, secret_places
from nextprobe.tasks.trials.arms import find_solver
from nextprobe.tasks.trials.gate import BudgetSpent, Gate


def run_trial(manifest: Manifest, trial: Trial, path: Path) -> None:
    """Run a trial, recording its evaluations and its ending in the spool file at `path`."""
    if manifest.domains:
        from nextprobe.tasks.trials.text_trial import run_text_trial

        run_text_trial(manifest, trial, path)
        return
    spec, seed = manifest.settings.problems, manifest.seeds[trial.repetition]
    with Spool(path) as spool, warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        gate = None
        try:
            library = open_library(spec.library, tuple(manifest.module_folders))
            problem = library.load(trial.problem, trial.repetition)
            arm = manifest.arms[trial.arm]
            solver = find_solver(arm.solver, manifest.module_folders, arm.controller)
            instance = Instance(problem, spec.features, seed)
            gate = Gate(instance, spec.budget_factor * problem.x0.size, spool, solver.name)
            run = _agent(manifest, trial, path, gate) or partial(solver.run, gate, seed)
            ending = _solve(run, gate, seed)
        except (Outage, Refused) as error:
            ending = {"status": ERROR if isinstance(error, Overflow) else OUTAGE}
            ending["error"] = one_line(error)
        except (Exception, SystemExit) as error:
            raise_if_disk_full(error)
            frame = traceback.extract_tb(error.__traceback__)[-1]
            place = f"{Path(frame.filename).name}, line {frame.lineno}"
            ending = {"status": ERROR, "error": f"{one_line(error)} ({place})"}
        spool.write("end", **ending, wall_seconds=gate.elapsed() if gate else 0.0)


def _agent(manifest: Manifest, trial: Trial, path: Path, gate: Gate) -> Callable[[], Any] | None:
    arm = next(arm for arm in manifest.settings.arms if arm.name == trial.arm)
    if arm.model is None:
        return None
    begun = read(path)
    assert begun is not None
    names = journal_folders(manifest, trial, begun.summary["attempt"])
    *earlier, folder = (path.parents[1] / name for name in names)
    if folder.exists():  # Of an attempt whose history was beyond repair. Its replies still serve.
        earlier.append(folder.rename(f"{folder}-{path.stem[-8:]}"))
    seed, seconds = manifest.seeds[trial.repetition], manifest.settings.time_limit
    hidden = secret_places(manifest, path.parents[1])
    return AgentTrial(arm, gate, seed, folder, seconds, tuple(earlier), hidden).run


def _solve(run: Callable[[], Any], gate: Gate, seed: int) -> Row:
    # Users' code that draws from the global generators is repeatable too.
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    gate.evaluate_start()
    answer: Any
    try:
        answer = run()
    except BudgetSpent:
        answer = gate.incumbent
    ending: Row = {"status": COMPLETED}
    for column, kind in (("tool_calls", int), ("model_calls", int), ("agent_stop", str)):
        if value := getattr(answer, column, None):
            ending[column] = kind(value)
    if (x := getattr(answer, "x", answer)) is not None:
        try:
            point = gate.point(x)
        except (TypeError, ValueError) as error:
            raise TypeError(f"return the point, a result with .x, or None ({error})") from error
        ending |= {"returned": gate.judge(point), "returned_x": point.tolist()}
    return ending
