"""The sweep flow: settings become a manifest, then tasks of trials, then a report."""

from pathlib import Path
from queue import SimpleQueue

from prefect import flow
from prefect.futures import PrefectFuture
from prefect.task_runners import ThreadPoolTaskRunner

from nextprobe.flows.progress import progress_bar
from nextprobe.flows.report import Outcome, report
from nextprobe.tasks import planning
from nextprobe.tasks.batch import describe, run_batch
from nextprobe.tasks.manifest import Manifest
from nextprobe.tasks.pool import pool_for, usable_cores
from nextprobe.tasks.preflight import check_agents
from nextprobe.tasks.schedule import Schedule
from nextprobe.tasks.settings import Sweep
from nextprobe.tasks.spool import Row
from nextprobe.tasks.store import Store

# Threads only wait on worker processes, and no more tasks are submitted than there are workers.
MOST_THREADS = 1024


@flow(
    name="nextprobe-sweep",
    flow_run_name="{settings.name}",
    task_runner=ThreadPoolTaskRunner(max_workers=MOST_THREADS),
    persist_result=False,
)
def sweep(
    settings: Sweep,
    out: str | None = None,
    module_folders: list[str] | None = None,
    workers: int | None = None,
    own_folder: bool = False,
    baseline: str | None = None,
    fail_on_regression: bool = False,
) -> Outcome:
    """Run the trials that the folder does not hold yet, and report on all of them.

    Args:
        settings: The keys of a sweep file.
        out: The folder for the results, or its address in an object store.
        module_folders: Where your own solvers and problems are looked for.
        workers: How many trials run at once. By default, one for each core.
        own_folder: Give this run a new folder inside `out`. A retry of the run resumes there.
        baseline: A sweep to compare with. By default, the previous one of the same name.
        fail_on_regression: Fail the run if an arm has clearly got worse.
    """
    planned = planning.plan(settings, module_folders or [])
    folder = planning.folder_for(planned, out)
    check_agents(planning.continuing(planned, folder), folder)
    with planning.claim(planned, folder) as manifest:
        _run_trials(manifest, folder, workers or settings.workers(usable_cores()))
        return report(str(folder))


def _run_trials(manifest: Manifest, folder: Path, workers: int) -> None:
    schedule = Schedule(manifest, Store(folder).recover(), workers)
    finished: SimpleQueue[PrefectFuture[list[Row]]] = SimpleQueue()
    running = 0
    with (
        pool_for(folder).running(min(workers, len(schedule))),
        progress_bar(manifest, schedule.waiting()) as advance,
    ):
        while schedule or running:
            if running < workers and (jobs := schedule.next_batch()):
                run_batch.submit(folder, jobs, describe(jobs)).add_done_callback(finished.put)
                running += 1
            else:
                summaries = finished.get().result()
                running -= 1
                schedule.learn(summaries)
                advance(summaries)
