"""The tables and the page that are built from a sweep's histories."""

from pathlib import Path

import pandas as pd

from nextprobe.profiles.results import Results
from nextprobe.profiles.summary import Summary
from nextprobe.tasks.setup.manifest import Manifest
from nextprobe.tasks.storage.spool import COMPLETED, OUTAGE
from nextprobe.tasks.storage.store import Store


def summarize(manifest: Manifest, folder: Path, into: Path | None = None) -> Summary:
    """Score the stored histories, and write trials, scores and pairs as Parquet."""
    store, views, sweep = Store(folder), Store(into or folder), manifest.settings
    trials = store.trials()
    views.save_table("trials", trials)
    results = Results.from_tables(
        store.clean_values(),
        trials,
        arms=[arm.name for arm in sweep.arms],
        dimensions={problem.name: problem.dimension for problem in manifest.problems},
        repetitions=sweep.repetitions,
    )
    summary = Summary(results, sweep.seed)
    views.save_table("scores", summary.scores)
    views.save_table("pairs", summary.pairs)
    return summary


def cautions(manifest: Manifest, summary: Summary) -> list[str]:
    """What a reader should know before trusting the scores."""
    notes = failure_cautions(summary.results.trials)
    for arm, trials in summary.results.trials.groupby("arm", sort=False):
        if len(stopped := trials[trials["agent_stop"] != ""]):
            taken = int(trials["by_fallback"].sum())
            share = f"{taken:,} of its {trials['evaluations'].sum():,} evaluations"
            notes.append(
                f"{arm} stopped early in {len(stopped)} of {len(trials)} trials, first because "
                f"{stopped['agent_stop'].iloc[0]}."
                + f" The autopilot chose {share} as fallback."
                * bool(taken)
            )
    counted = summary.results.counted
    if not counted.all():
        notes.append(
            f"{(~counted).sum()} of each arm's {counted.size} trials have no finite value at the "
            "start, and count for no arm."
        )
    return notes + code_cautions(manifest)


def failure_cautions(counted: pd.DataFrame) -> list[str]:
    """Of the trials that did not complete."""
    notes = []
    for arm, trials in counted.groupby("arm", sort=False):
        if len(failed := trials[trials["status"] != COMPLETED]):
            first = failed.iloc[0]
            notes.append(
                f"{arm} failed in {len(failed)} of {len(trials)} trials, first on "
                f"{first['problem']}: {first['error']}"
            )
        if lost := (trials["status"] == OUTAGE).sum():
            notes.append(f"{arm} lost its model in {lost} trials. Run the sweep again to end them.")
    return notes


def code_cautions(manifest: Manifest) -> list[str]:
    """Of code that differed between the runs of a sweep."""
    if not (changed := manifest.changed_code()):
        return []
    return [
        f"Code has changed since this sweep first ran ({', '.join(changed)}), and finished "
        "trials were not run again. For results of the present code alone, give a new --out."
    ]
