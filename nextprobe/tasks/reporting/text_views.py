"""The tables and the page of a text sweep."""

from pathlib import Path

from nextprobe.profiles.text_summary import FEW_REPETITIONS, TextSummary
from nextprobe.tasks.reporting.views import code_cautions, failure_cautions
from nextprobe.tasks.setup.manifest import Manifest
from nextprobe.tasks.storage.spool import COMPLETED
from nextprobe.tasks.storage.store import Store


def summarize(manifest: Manifest, folder: Path, into: Path | None = None) -> TextSummary:
    """Write trials, scores, pairs and curves as Parquet."""
    store, views, sweep = Store(folder), Store(into or folder), manifest.settings
    trials = store.trials()
    views.save_table("trials", trials)
    arms = [arm.name for arm in sweep.arms]
    wanted = trials["selected"] & trials["arm"].isin(arms)
    counted = trials[wanted & (trials["repetition"] < sweep.repetitions)]
    measures = {domain.name: domain.measure for domain in manifest.domains}
    summary = TextSummary(counted, measures, arms, sweep.seed)
    for name in ("scores", "pairs", "curves"):
        views.save_table(name, getattr(summary, name))
    return summary


def cautions(manifest: Manifest, summary: TextSummary) -> list[str]:
    """What a reader should know before trusting the scores."""
    notes, trials = failure_cautions(summary.trials), summary.trials
    if (trials["status"] != COMPLETED).any():
        notes.append("A failed trial counts as having gained nothing on the seed.")
    for arm, stopped in trials[trials["agent_stop"] != ""].groupby("arm", sort=False):
        notes.append(
            f"{arm} broke off in {len(stopped)} trials, which count with what they had found. "
            + stopped["agent_stop"].iloc[0]
        )
    if (repetitions := manifest.settings.repetitions) < FEW_REPETITIONS:
        notes.append(
            f"With {repetitions} repetition{'s' * (repetitions > 1)}, the intervals leave out much "
            f"of a search's luck. Use {FEW_REPETITIONS} or more before drawing conclusions."
        )
    if timed := trials["message"].str.contains("max_time").sum():
        notes.append(f"The time_limit ended {timed} searches before their budget did.")
    if bare := sorted(set(trials["problem"][trials["isolation"] == "none"])):
        notes.append(f"Candidates ran without isolation in {', '.join(bare)}, and could cheat.")
    return notes + code_cautions(manifest)
