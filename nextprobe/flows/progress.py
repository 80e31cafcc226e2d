"""How far a sweep is: one bar for a terminal, and a line now and then for the run's page."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from prefect import get_run_logger, runtime
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn, TimeRemainingColumn

from nextprobe.tasks.setup.manifest import Manifest, Trial
from nextprobe.tasks.storage.attempts import COMPLETED, Row

SECONDS_BETWEEN_LINES = 60


def tell(notes: list[str]) -> None:
    """On the terminal, and on the run's page."""
    for note in notes:
        _console().print(note, highlight=False, markup=False, soft_wrap=True)
        get_run_logger().info("%s", note)


def _console() -> Console:
    return Console(stderr=True, quiet=bool(runtime.deployment.id))


@contextmanager
def progress_bar(manifest: Manifest, waiting: list[Trial]) -> Iterator[Callable[[list[Row]], None]]:
    """Yield the function that takes note of finished trials. Time left is reckoned by budgets."""
    budgets, total, logger = manifest.budgets(), len(manifest.trials()), get_run_logger()
    done, failed, logged = total - len(waiting), 0, time.monotonic()
    resumed = f"{done:,} of {total:,} trials are done already; a new --out would run them afresh."
    tell([resumed] if done else [])
    bar = Progress(
        BarColumn(),
        TextColumn("{task.description}"),
        TimeElapsedColumn(),
        TextColumn("elapsed,"),
        TimeRemainingColumn(),
        TextColumn("left"),
        console=_console(),
        refresh_per_second=2,
        speed_estimate_period=300,
        disable=not waiting,
    )
    line = bar.add_task("", total=sum(budgets[trial.problem] for trial in waiting))

    def advance(summaries: list[Row]) -> None:
        nonlocal done, failed, logged
        done += len(summaries)
        failed += sum(row["status"] != COMPLETED for row in summaries)
        text = f"{done:,}/{total:,} trials," + (f" [red]{failed:,} failed[/]," if failed else "")
        bar.update(line, advance=sum(row["budget"] for row in summaries), description=text)
        if done == total or time.monotonic() - logged > SECONDS_BETWEEN_LINES:
            logger.info(f"{done:,} of {total:,} trials have ended; {failed:,} failed in this run.")
            logged = time.monotonic()

    advance([])
    with bar:
        yield advance
