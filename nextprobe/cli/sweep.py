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
    domain_model: str | None = None,
) -> int:
    """Compare solvers on test problems or text domains, ending in a report and in MLflow.

    Running a sweep again carries on where it stopped.

    Example: `nextprobe sweep rotated --out results`

    Parameters
    ----------
    source
        A TOML sweep file, or one of quick, perturbed, noisy, rotated, larger, bounded and bbob;
        or, with a language model, models, reasoning, harnesses, cases, controllers and no_tools;
        or, on text, text_main, side_information, multi_task, proposers and kernels.
    out
        The folder for the results. By default, one under .nextprobe/sweeps.
    workers
        How many trials run at once. By default, one for each core, or model_concurrency if more.
    model
        A language model in place of the one that the sweep's agent arms share.
    domain_model
        In a sweep on text, a model in place of the one that each domain's evaluator calls.
    """
    from nextprobe.flows.launch import launch
    from nextprobe.tasks.settings import read

    settings, module_folders = read(source)
    settings = settings.with_model(model) if model else settings
    settings = settings.with_domain_model(domain_model) if domain_model else settings
    outcome = launch(settings, out, module_folders, workers)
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
    from nextprobe.profiles.score_table import score_rows

    console, rows = Console(markup=False, emoji=False, highlight=False), score_rows(outcome.summary)
    table = Table(box=box.SIMPLE_HEAD)
    for title in rows[0]:
        is_name = title in ("domain", "arm")
        table.add_column(
            title, justify="left" if is_name else "right", no_wrap=not is_name, overflow="fold"
        )
    for row in rows:
        table.add_row(*row.values())
    console.print(table)
    console.print(outcome.summary.verdict, style="bold", soft_wrap=True)
    console.print(f"Report: {outcome.report}", soft_wrap=True)
