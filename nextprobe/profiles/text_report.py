"""A text sweep's report.html: each domain's scores, against evaluations and cost."""

import base64
from pathlib import Path
from typing import Any

import matplotlib
import pandas as pd
from matplotlib.figure import Figure

from nextprobe.core.excerpts import clip
from nextprobe.core.files import replacing
from nextprobe.profiles import speedups
from nextprobe.profiles.bootstrap import RESAMPLES
from nextprobe.profiles.page import write_page
from nextprobe.profiles.plots import DASHES, STYLE, colour
from nextprobe.profiles.report import FILE, MOST_FAILURES_SHOWN, Context
from nextprobe.profiles.text_summary import TextSummary

LONGEST_WINNER = 20_000
AXES = {"evaluations": "Evaluations", "cost": "Mean cost of a trial, in the unit of the prices"}


def write_text_report(summary: TextSummary, context: Context, folder: Path) -> Path:
    """Draw the pictures into profiles/ and write the page."""
    (folder / "profiles").mkdir(exist_ok=True)
    domains, pictures = [], {}
    for number, (name, measure) in enumerate(summary.measures.items(), 1):
        drawn = {}
        with matplotlib.rc_context(STYLE):
            for subject, figure in _figures(summary, name).items():
                drawn[subject] = f"{number}_{subject}"
                path = folder / "profiles" / f"{drawn[subject]}.png"
                with replacing(path) as draft:
                    figure.savefig(draft, dpi=130)
                pictures[drawn[subject]] = base64.b64encode(path.read_bytes()).decode()
        domains.append(_section(summary, name) | {"measure": measure, "pictures": drawn})
    failures = summary.trials[summary.trials["status"] != "completed"]
    return write_page(
        folder / FILE,
        "text_report.html",
        sweep=context,
        verdict=summary.verdict,
        domains=domains,
        colours={arm: colour(place) for place, arm in enumerate(summary.arms)},
        pictures=pictures,
        failures=failures.head(MOST_FAILURES_SHOWN).to_dict("records"),
        failed=len(failures),
        resamples=RESAMPLES,
        levels=speedups.LEVELS,
    )


def _of(table: pd.DataFrame, domain: str) -> pd.DataFrame:
    return table[table["problem"] == domain]


def _section(summary: TextSummary, name: str) -> dict[str, Any]:
    trials = _of(summary.trials, name)
    written = trials[trials["best_candidate"] != ""].sort_values("score", ascending=False)
    winners = written.head(1).to_dict("records")
    return {
        "name": name,
        "scores": _of(summary.scores, name).to_dict("records"),
        "pairs": _of(summary.pairs, name).to_dict("records"),
        "isolation": ", ".join(sorted(set(trials["isolation"]) - {""})),
        "winners": [row | {"text": clip(row["best_candidate"], LONGEST_WINNER)} for row in winners],
    }


def _figures(summary: TextSummary, name: str) -> dict[str, Figure]:
    curves, arms = _of(summary.curves, name), summary.arms
    has_costs = curves["cost"].notna().all() and curves["cost"].any()
    axes = [*AXES][: 1 + has_costs] if len(curves) else []
    figures = {axis: _figure(curves, axis, summary.measures[name], arms) for axis in axes}
    fast = speedups.draw(_of(summary.trials, name), arms)
    return figures | ({"speedup": fast} if fast else {})


def _figure(curves: pd.DataFrame, axis: str, measure: str, arms: list[str]) -> Figure:
    figure = Figure(layout="constrained")
    axes = figure.subplots()
    lines, names = [], []
    for arm, points in curves.groupby("arm", sort=False):
        place, x = arms.index(arm), points[axis]
        if x.any():  # A rival costs nothing, and has no place among costs.
            style: dict[str, Any] = {
                "color": colour(place),
                "linestyle": DASHES[place % len(DASHES)],
            }
            lines += axes.plot(x, points["score"], marker=".", **style)
            axes.fill_between(
                x, points["low"], points["high"], color=colour(place), alpha=0.15, lw=0
            )
            names.append(arm)
    axes.set(xlabel=AXES[axis], ylabel=measure.capitalize())
    axes.legend(lines, names)
    return figure
