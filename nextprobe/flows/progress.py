"""The sweep's one progress bar."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn, TimeRemainingColumn

from nextprobe.tasks.manifest import Manifest, Trial
from nextprobe.tasks.spool import COMPLETED, Row


@contextmanager
def progress_bar(manifest: Manifest, waiting: list[Trial]) -> Iterator[Callable[[list[Row]], None]]:
    """Yield the function that takes note of finished trials. Time left is reckoned by budgets."""
    console, budgets, total = Console(stderr=True), manifest.budgets(), len(manifest.trials())
    done, failed = total - len(waiting), 0
    if done:
        console.print(
            f"{done:,} of {total:,} trials are done already; a new --out would run them afresh.",
            highlight=False,
        )
    bar = Progress(
        BarColumn(),
        TextColumn("{task.description}"),
        TimeElapsedColumn(),
        TextColumn("elapsed,"),
        TimeRemainingColumn(),
        TextColumn("left"),
        console=console,
        refresh_per_second=2,
        speed_estimate_period=300,
        disable=not waiting,
    )
    line = bar.add_task("", total=sum(budgets[trial.problem] for trial in waiting))

    def advance(summaries: list[Row]) -> None:
        nonlocal done, failed
        done += len(summaries)
        failed += sum(row["status"] != COMPLETED for row in summaries)
        text = f"{done:,}/{total:,} trials," + (f" [red]{failed:,} failed[/]," if failed else "")
        bar.update(line, advance=sum(row["budget"] for row in summaries), description=text)

    advance([])
    with bar:
        yield advance
