"""The report flow: from a sweep's stored histories to scores, report.html and MLflow."""

from dataclasses import dataclass, replace

import filelock
from prefect import flow, get_run_logger

from nextprobe.core.errors import RunFailed
from nextprobe.core.excerpts import one_line
from nextprobe.flows.artifact import publish
from nextprobe.profiles.summary import Summary
from nextprobe.profiles.text_summary import TextSummary
from nextprobe.tasks.audit import verify
from nextprobe.tasks.reporting import previous, tracking
from nextprobe.tasks.reporting.findings import Findings, narrowed, require_finished, write_views
from nextprobe.tasks.setup.manifest import Manifest
from nextprobe.tasks.storage.location import Location, inside, visiting


@dataclass(frozen=True)
class Outcome:
    """A sweep's figures, what to keep in mind when reading them, and where they went."""

    summary: Summary | TextSummary
    findings: Findings
    cautions: list[str]
    address: str
    report: str
    mlflow_run: str | None = None
    tracking_error: str | None = None

    def failures(self) -> list[str]:
        """Why the figures are not to be trusted, if they are not."""
        scores = self.summary.scores
        broken = scores["arm"][scores["failed"] == scores["trials"]].unique()
        return [*self.findings.audit.faults, *(f"{arm} failed in every trial." for arm in broken)]


class Flagged(RunFailed):
    """Fails a flow run whose report is written, so that Prefect's automations can tell someone."""

    def __init__(self, message: str, outcome: Outcome | None = None) -> None:
        super().__init__(message)
        self.outcome = outcome


@flow(name="nextprobe-report", flow_run_name="report", persist_result=False)
def report(
    folder: str,
    arms: list[str] | None = None,
    baseline: str | None = None,
    fail_on_regression: bool = False,
) -> Outcome:
    """Verify a finished sweep, and build every view of it. If MLflow is down, only its own is lost.

    Args:
        folder: The sweep's folder, or its address in an object store.
        arms: Score only these arms, in a report of their own that is not logged to MLflow.
        baseline: A sweep to compare with. By default, the previous one of the same name.
        fail_on_regression: Fail the run if an arm has clearly got worse.
    """
    previous.require_sweep(folder)
    # Two reports at once would each log to MLflow what the other has not yet.
    with visiting(folder) as location, filelock.FileLock(location.folder / ".report.lock"):
        manifest = Manifest.load(location.folder)
        outcome = _report(manifest, location, arms, baseline)
    logger, name = get_run_logger(), manifest.settings.name
    cautions = [*outcome.cautions]
    if outcome.tracking_error:
        cautions.append(f"Not logged to MLflow ({outcome.tracking_error}).")
    for caution in cautions:
        logger.warning("%s", caution)
    logger.info("%s The report is %s", outcome.summary.verdict, outcome.report)
    publish(name, outcome.summary, cautions, outcome.report, outcome.mlflow_run)
    regressions = outcome.findings.comparison.regressions() if fail_on_regression else []
    if reasons := outcome.failures() + regressions:
        raise Flagged(" ".join(reasons), outcome)
    return outcome


def _report(
    manifest: Manifest, location: Location, arms: list[str] | None, baseline: str | None
) -> Outcome:
    folder, address = location.folder, location.address
    field, subfolder = narrowed(manifest, arms or [])
    require_finished(field, folder, address)
    audit = verify(folder, views=False)
    known, tracking_error = [], None
    try:
        known = [] if subfolder else tracking.folders_of(manifest.settings.name)
    except Exception as error:
        tracking_error = one_line(error)
    comparison = previous.compare(field, folder, address, baseline, known)
    findings = Findings(audit, comparison, is_subset=bool(subfolder))
    summary, cautions, page = write_views(field, findings, folder, folder / subfolder)
    location.push()
    page_address = inside(address, page.relative_to(folder).as_posix())
    outcome = Outcome(summary, findings, cautions, address, page_address)
    if not (subfolder or tracking_error):
        try:
            link = tracking.log_sweep(manifest, summary, folder, address, findings)
            return replace(outcome, mlflow_run=link)
        except Exception as error:
            tracking_error = one_line(error)
    return replace(outcome, tracking_error=tracking_error)
