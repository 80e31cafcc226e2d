"""A sweep's result on its run's page in Prefect."""

import re
from collections.abc import Iterable
from urllib.parse import quote

from prefect import get_client
from prefect.client.schemas.actions import ArtifactCreate
from prefect.runtime import flow_run

from nextprobe.core.tracking import web_address
from nextprobe.tasks.reporting.views import Outcome

# MLflow's other workflow, its default, has no way to the sweeps in its menu.
VIEW = "?workflowType=machine_learning"
NAME_COLUMNS = ("domain", "arm")
# ASCII's punctuation, but for what numbers are written with.
MARKUP = re.compile(r"[!-$&-+\-/:-@\[-`{-~]|\.(?!\d)")


def publish(outcome: Outcome, cautions: list[str]) -> None:
    """Attach the verdict, cautions, scores and links to this flow run; if it is a sweep's report,
    to the sweep's run, whose page is the one that people open."""
    name, summary = outcome.name, outcome.summary
    page = markdown(summary.verdict, cautions, summary.rows(), outcome.report, outcome.mlflow_run)
    # Prefect lists the artifacts of one key as a history. A key has only a to z, digits and "-".
    key = "-".join(["scores", *re.findall("[a-z0-9]+", name.lower())])
    artifact = ArtifactCreate(
        key=key,
        type="markdown",
        description=f"Scores of {_text(name)}",
        data=page,
        flow_run_id=flow_run.parent_flow_run_id or flow_run.id,
    )
    with get_client(sync_client=True) as client:
        client.create_artifact(artifact)


def markdown(
    verdict: str,
    cautions: list[str],
    rows: list[dict[str, str]],
    report: str,
    mlflow_run: str | None,
) -> str:
    """The page. All but its links is shown as typed."""
    rule = "|".join(":--" if title in NAME_COLUMNS else "--:" for title in rows[0])
    table = [_row(rows[0]), f"|{rule}|", *(_row(row.values()) for row in rows)]
    parts = [f"**{_text(verdict)}**", *(f"> {_text(caution)}" for caution in cautions)]
    parts.append("\n".join(table))
    if public := mlflow_run and web_address(mlflow_run):
        run = quote(public, safe=":/#?=&%[]")
        parts.append(f"[Report]({run}/artifacts/report.html{VIEW}) · [Run in MLflow]({run}{VIEW})")
    return "\n\n".join([*parts, f"The report is stored at {_text(report)}"])


def _row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(map(_text, cells))} |"


def _text(text: str) -> str:
    return MARKUP.sub(r"\\\g<0>", " ".join(text.split()))
