"""Trials that run one after another and are stored together, and the Prefect task for them."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

from prefect import task
from prefect.cache_policies import NO_CACHE

from nextprobe.tasks.dispatch.pool import Pool, PoolClosedError, pool_for
from nextprobe.tasks.dispatch.schedule import Job
from nextprobe.tasks.setup.manifest import Manifest
from nextprobe.tasks.storage import copies, spool
from nextprobe.tasks.storage.journals import journal_folders
from nextprobe.tasks.storage.location import Location, visiting
from nextprobe.tasks.storage.store import Store


@dataclass(frozen=True)
class Batch:
    """No trial begins once `seconds` have passed: the rest go back to the schedule."""

    address: str
    jobs: list[Job]
    seconds: float
    name: str = field(default_factory=spool.new_batch)

    @property
    def title(self) -> str:
        """Its name in Prefect's pages."""
        first = self.jobs[0][0]
        more = f" and {len(self.jobs) - 1} more" if len(self.jobs) > 1 else ""
        return f"{first.arm} on {first.problem} #{first.repetition}{more}"


@task(name="trials", task_run_name="{batch.title}", cache_policy=NO_CACHE, persist_result=False)
def run_here(batch: Batch) -> list[spool.Row]:
    """Run a batch on the flow's own machine. A failed trial does not fail the task."""
    with visiting(batch.address) as location:
        return run_batch(batch, location, pool_for(location.folder))


def run_batch(
    batch: Batch, location: Location, pool: Pool, is_wanted: Callable[[], bool] = lambda: True
) -> list[spool.Row]:
    """Run trials in a worker process, store them, and give their summaries.

    A cluster hands out a batch again if it loses a worker. What that had done is then only stored.
    """
    manifest, store = Manifest.load(location.folder), Store(location.folder)
    history = store.file_of(batch.name).relative_to(location.folder).as_posix()
    journals = [name for job in batch.jobs for name in journal_folders(manifest, *job)]
    location.pull(history, *journals)

    def seal() -> list[spool.Row]:
        summaries = store.seal(batch.name)
        location.push(*journals, *copies.names(location.folder, batch.name), history)
        return summaries

    if store.file_of(batch.name).exists() or spool.of_batch(store.spools, batch.name):
        return seal()
    budgets, is_text = manifest.budgets(), bool(manifest.domains)
    deadline = time.monotonic() + batch.seconds
    try:
        for trial, attempt in batch.jobs:
            budget = budgets[trial.problem]
            path = spool.begin(store.spools, trial, attempt, budget, is_text, batch.name)
            pool.run(trial, path, manifest.settings.time_limit, is_wanted)
            if time.monotonic() > deadline:
                break
    except PoolClosedError:
        pass  # The sweep is being stopped. What has run is still stored.
    except spool.Unrecorded as fault:
        raise OSError(*fault.args) from None
    return seal()
