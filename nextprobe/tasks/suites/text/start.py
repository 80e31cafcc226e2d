"""Where a domain's stored searches began: their examples, and the first score of their seed."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from nextprobe.core import plugins
from nextprobe.core.errors import InputError
from nextprobe.core.secrets import Secrets
from nextprobe.evaluators.domains import Domain
from nextprobe.solvers.staleness import Stale
from nextprobe.solvers.text.config import EngineConfig
from nextprobe.solvers.text.evaluation.evaluator import Caller, Request
from nextprobe.solvers.text.evaluation.workers import Workers
from nextprobe.solvers.text.interface import Candidate, OptimizationState
from nextprobe.solvers.text.store import read_text_run
from nextprobe.solvers.text.task import Task
from nextprobe.tasks.setup.manifest import Manifest, Trial
from nextprobe.tasks.suites.base import Start
from nextprobe.tasks.suites.text.planning import open_domain
from nextprobe.tasks.suites.text.trial import ALONE, HELD_OUT, SEARCH


class Beginning(NamedTuple):
    """`tasks` has each run's identity by its folder's name. `first` was scored first, on the
    example with this number."""

    tasks: list[tuple[str, dict[str, str]]]
    first: tuple[Candidate, int] | None


def start_of(folders: dict[Trial, Path]) -> Start | None:
    """From the journals of one domain and repetition, if any has been paid for. They are asked
    rather than the histories, since an unfinished search would go on from its own."""
    tasks, scores = [], []
    for folder in sorted(run for own in folders.values() for run in own.glob("*")):
        with suppress(InputError):  # It may have been stopped before it had a journal.
            is_first = folder.name in (SEARCH, f"{ALONE}0")
            contents = read_text_run(folder, texts=is_first)
            tasks += [(folder.name, contents.facts["task"])] if contents.evaluations else []
            finished = (row for row in contents.evaluations if row.outputs)
            if is_first and (row := next(finished, None)):
                entry, example = row.input
                scores.append(((entry.parts, example), row.outputs[0]))
    first = scores[0][0] if scores else None
    values = [score for scored, score in scores if scored == first]
    return Start(next(iter(folders)), values, Beginning(tasks, first)) if tasks else None


def evaluator_of(manifest: Manifest, start: Start) -> Callable[[], float] | None:
    """Our own domains need none: their identity and their examples cover all that they read."""
    keys = next(
        keys for keys in manifest.settings.domains or () if keys.name == start.trial.problem
    )
    domain = open_domain(keys, manifest.seeds[start.trial.repetition], manifest.module_folders)
    is_users, (tasks, first) = plugins.is_reference(keys.domain), start.details
    for name, stored in tasks:
        for part, now in _identity(domain, name).items():
            if now != stored[part] and (is_users or part in ("dataset", "valset")):
                what = "held-out set" if name.startswith(HELD_OUT) else part
                raise Stale(f"it has another {what}")
    if not (is_users and first):
        return None
    task = Task(domain.seed_candidate, domain.dataset, domain.valset, None, domain.objective)
    functions, has_examples = (domain.evaluator, domain.batch_evaluator), bool(domain.dataset)
    caller = Caller(*functions, has_examples, EngineConfig(), Workers(1), Secrets())
    request = Request(task.shown(first[0]), task.examples[first[1]], OptimizationState([]), False)
    return lambda: caller([request])[0].score


def _identity(domain: Domain, run: str) -> dict[str, str]:
    """What a run of this name would have to share with a stored one."""
    if run.startswith(HELD_OUT):
        examples = domain.test_set or domain.valset or domain.dataset
        return {"dataset": Task("", examples).identity()["dataset"]}
    examples = domain.dataset
    if run.startswith(ALONE):
        examples = (domain.dataset or [])[int(run.removeprefix(ALONE)) :][:1] or None
    told = domain.objective, domain.background
    return Task(domain.seed_candidate, examples, domain.valset, None, *told).identity()
