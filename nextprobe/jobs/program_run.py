"""The run of a job, whose objective is an external program or a user's function."""

import hashlib
import json
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from nextprobe.core import journal
from nextprobe.core.errors import InputError
from nextprobe.core.excerpts import tidy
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


class _Probation:
    """An objective, and how it has failed since the history had `earlier` evaluations."""

    def __init__(self, objective: Callable[[Array], float]) -> None:
        self._objective, self._causes, self.earlier = objective, list[str](), 0

    def __call__(self, x: Array) -> float:
        try:
            return self._objective(x)
        except ProgramFailed as error:
            self._causes.append(tidy(str(error)))
            raise

    def cause(self, history: History) -> str:
        """Why it is taken to be broken, if it is. A timeout or a nan may be the point's fault."""
        has_no_value = len(history.errors) == len(history)
        is_plain = len(self._causes) == len(history) - self.earlier >= MOST_OPENING_FAILURES
        return self._causes[0] if has_no_value and is_plain else ""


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
    probation = _Probation(objective)
    rounds = Rounds(probation, (), job.workers, "skip", None)
    stopping = Stopping(job.target, job.max_time, lambda _: bool(probation.cause(run.env.history)))
    run: Run = open_run(
        space,
        job.budget,
        controller,
        model=model,
        noisy=job.noisy,
        seed=job.seed,
        stopping=stopping,
        history=earlier,
        run_dir=run_dir,
        identity=identity,
    )
    probation.earlier = len(run.env.history)
    resumed = f", resumed after {run.env.spent} evaluations" if run.env.spent else ""
    print(f"Run: {run_dir}{resumed}", file=sys.stderr)
    with closing(run), stack:
        yield run, rounds, run_dir
    if cause := probation.cause(history := run.env.history):
        # Set aside, so that the mended program starts with a whole budget and no false failures.
        (run_dir / journal.FILE).replace(run_dir / f"broken-{journal.FILE}")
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


def _digest(plain: object) -> str:
    return hashlib.sha256(json.dumps(plain).encode()).hexdigest()[:12]
