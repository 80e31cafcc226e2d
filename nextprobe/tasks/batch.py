"""The Prefect task that runs trials."""

from pathlib import Path

from prefect import task
from prefect.cache_policies import NO_CACHE

from nextprobe.tasks import spool
from nextprobe.tasks.manifest import Manifest
from nextprobe.tasks.pool import pool_for
from nextprobe.tasks.schedule import Job
from nextprobe.tasks.store import Store


@task(name="trials", task_run_name="{title}", cache_policy=NO_CACHE, persist_result=False)
def run_batch(folder: Path, jobs: list[Job], title: str) -> list[spool.Row]:
    """Run trials in a worker process and store them. A failed trial does not fail the task."""
    manifest, store = Manifest.load(folder), Store(folder)
    budgets = manifest.budgets()
    batch, paths = spool.new_batch(), []
    for trial, attempt in jobs:
        paths.append(
            spool.begin(
                store.spools, trial, attempt, budgets[trial.problem], bool(manifest.domains), batch
            )
        )
        pool_for(folder).run(trial, paths[-1], manifest.settings.time_limit)
    return store.seal(batch)


def describe(jobs: list[Job]) -> str:
    """A task's name in Prefect's pages."""
    first = jobs[0][0]
    more = f" and {len(jobs) - 1} more" if len(jobs) > 1 else ""
    return f"{first.arm} on {first.problem} #{first.repetition}{more}"
