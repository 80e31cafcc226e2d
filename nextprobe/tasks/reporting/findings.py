"""What a report says besides the scores, and the writing of all views, for numbers or for text."""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nextprobe.core.errors import RunFailed
from nextprobe.core.names import choose
from nextprobe.profiles.report import Context, write_report
from nextprobe.profiles.summary import Summary
from nextprobe.profiles.text_report import write_text_report
from nextprobe.profiles.text_summary import TextSummary
from nextprobe.tasks.audit import Audit
from nextprobe.tasks.reporting import text_views
from nextprobe.tasks.reporting import views as numeric_views
from nextprobe.tasks.reporting.previous import Comparison
from nextprobe.tasks.setup.manifest import Manifest
from nextprobe.tasks.setup.settings import Arm
from nextprobe.tasks.storage.store import DamagedError, Store

SUBSETS = "subsets"
CHANGES = "changes"


@dataclass(frozen=True)
class Findings:
    """Whether the records are sound, and how the arms have changed."""

    audit: Audit
    comparison: Comparison
    is_subset: bool = False

    def cautions(self, is_numeric: bool) -> list[str]:
        """The gravest first."""
        notes = [f"The records do not verify. {fault}" for fault in self.audit.faults]
        notes += [*self.comparison.regressions(), *self.comparison.notes]
        if self.is_subset and is_numeric:
            notes.append(
                "Only some of the sweep's arms are scored here. Scores depend on the field, so "
                "these differ from the full report's, and even the order may."
            )
        return notes


def narrowed(manifest: Manifest, arms: list[str]) -> tuple[Manifest, str]:
    """The sweep with only these arms, and the subfolder for their views. No arms mean all."""
    chosen = {choose("arm", name, manifest.arms) for name in arms}
    present = {arm.name: arm for arm in manifest.settings.arms}
    if not chosen or chosen == set(present):
        return manifest, ""
    field = tuple(
        present.get(name) or Arm.model_construct(name=name, solver=record.solver)
        for name, record in manifest.arms.items()
        if name in chosen
    )
    joined = "\n".join(arm.name for arm in field)
    words, digest = re.findall(r"\w+", joined[:50]), hashlib.sha256(joined.encode()).hexdigest()
    settings = manifest.settings.model_copy(update={"arms": field})
    name = "-".join([*words, digest[:6]])
    return manifest.model_copy(update={"settings": settings}), f"{SUBSETS}/{name}"


def require_finished(manifest: Manifest, folder: Path, address: str) -> None:
    """Scores compare arms trial by trial, so all must be there."""
    trials = manifest.trials()
    try:
        missing = Store(folder).unfinished(trials)
    except DamagedError as error:
        raise RunFailed(str(error)) from None
    if missing:
        raise RunFailed(
            f"{len(missing):,} of {len(trials):,} trials in {address} have no result, first "
            f"{missing[0].arm} on {missing[0].problem}. Run the sweep again to finish it."
        )


def write_views(
    manifest: Manifest, findings: Findings, folder: Path, into: Path
) -> tuple[Summary | TextSummary, list[str], Path]:
    """Write the tables and the page. Give the summary, the cautions and the page's path."""
    views: Any = text_views if manifest.domains else numeric_views
    summary, comparison = views.summarize(manifest, folder, into), findings.comparison
    (into / f"{CHANGES}.parquet").unlink(missing_ok=True)
    if comparison.baseline:
        Store(into).save_table(CHANGES, comparison.changes.assign(baseline=comparison.baseline))
    cautions = findings.cautions(not manifest.domains) + views.cautions(manifest, summary)
    context = Context(
        name=manifest.settings.name,
        settings=manifest.facts(),
        about={name: arm.about for name, arm in manifest.arms.items()},
        versions=manifest.versions[-1],
        cautions=cautions,
        accounting=findings.audit.accounting,
        checks=findings.audit.checks,
        unchecked=findings.audit.notes,
        baseline=comparison.baseline,
        changes=comparison.changes.to_dict("records"),
    )
    write = write_text_report if manifest.domains else write_report
    return summary, cautions, write(summary, context, into)
