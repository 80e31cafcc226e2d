"""nextprobe sweep"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter, validators
from rich import box
from rich.console import Console
from rich.table import Table

if TYPE_CHECKING:
    from nextprobe.flows.report import Outcome


def sweep(
    source: Annotated[str, Parameter(name="PRESET_OR_FILE")] = "quick",
    /,
    *,
    out: Path | None = None,
    workers: Annotated[int | None, Parameter(validator=validators.Number(gte=1, lte=1024))] = None,
    model: str | None = None,
) -> int:
    """Compare solvers on test problems, ending in a report and in MLflow.

    Running a sweep again carries on where it stopped.

    Example: `nextprobe sweep rotated --out results`

    Parameters
    ----------
    source
        A TOML sweep file, or one of quick, perturbed, noisy, rotated, larger, bounded and bbob;
        or, with a language model, models, reasoning, harnesses, cases, controllers and no_tools.
    out
        The folder for the results. By default, one under .nextprobe/sweeps.
    workers
        How many trials run at once. By default, one for each core, or model_concurrency if more.
    model
        A language model in place of the one that the sweep's agent arms share.
    """
    from nextprobe.flows.launch import launch
    from nextprobe.tasks.settings import read

    settings, module_folders = read(source)
    outcome = launch(
        settings.with_model(model) if model else settings, out, module_folders, workers
    )
    _show(outcome)
    scores = outcome.summary.scores
    return int(bool(outcome.tracking_error) or (scores["failed"] == scores["trials"]).any())


def _show(outcome: "Outcome") -> None:
    errors = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)
    for caution in outcome.cautions:
        errors.print(caution, style="yellow")
    if outcome.tracking_error:
        errors.print(
            f"Not logged to MLflow ({outcome.tracking_error}). The results are saved: check "
            "MLFLOW_TRACKING_URI, and run the same command to log them.",
            style="red",
        )
    table = Table(box=box.SIMPLE_HEAD)
    table.add_column("arm", overflow="fold")
    for title in ("score", "95% interval", "data score", "targets met", "failed"):
        table.add_column(title, justify="right", no_wrap=True)
    for row in outcome.summary.scores.itertuples():
        table.add_row(
            row.arm,
            f"{row.score:.3f}",
            f"{row.low:.3f} to {row.high:.3f}",
            f"{row.data_score:.3f}",
            f"{row.targets_reached:.0%}",
            str(row.failed),
        )
    console = Console(markup=False, emoji=False, highlight=False)
    console.print(table)
    console.print(outcome.summary.verdict, style="bold", soft_wrap=True)
    console.print(f"Report: {outcome.report}", soft_wrap=True)
