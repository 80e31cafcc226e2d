"""The style of all pictures, and a sweep's: profiles, convergence, and score against cost."""

from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from optiprofiler import Feature
from optiprofiler.plotting import draw_profiles
from optiprofiler.profile_utils import get_default_profile_options

from nextprobe.core.types import Array
from nextprobe.profiles.convergence import MOST_DIGITS
from nextprobe.profiles.results import Results

DRAWN_ORDERS = (2, 4, 6, 10)
# Okabe and Ito's colours, which stay apart for colour-blind readers, and two more.
COLOURS = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00"),
    *("#56b4e9", "#222222", "#882255", "#999933"),
)
# OptiProfiler puts the legend of more arms outside the axes.
MOST_INSIDE = 10
DASHES = ("-", "--", "-.", ":")
AXES = {"evaluations": "Evaluations", "cost": "Mean cost of a trial, in the unit of the prices"}
# Arms' names are users' text, so nothing is read as TeX.
STYLE: dict[Any, Any] = {
    "text.usetex": False,
    "text.parse_math": False,
    "font.family": "sans-serif",
    "font.size": 11,
    "legend.fontsize": 10,
    "figure.figsize": (6.0, 4.2),
    "figure.subplot.left": 0.12,
    "figure.subplot.right": 0.97,
    "figure.subplot.bottom": 0.13,
    "figure.subplot.top": 0.96,
}


def colour(arm: int) -> str:
    """The colour of the arm at this place in the sweep file."""
    return COLOURS[arm % len(COLOURS)]


def line(arm: int) -> dict[str, Any]:
    """The style of that arm's curves."""
    return {"color": colour(arm), "linestyle": DASHES[arm % len(DASHES)]}


def profiles(results: Results, work: Array, order: int) -> dict[str, Figure]:
    """OptiProfiler's, of the work [problem, arm, repetition]. They need a target reached."""
    if np.isnan(work).all():
        return {}
    label = "Share of trials at target (tolerance %s)"
    # Left to itself, the legend may cover the leader's curve.
    legend = {"loc": "lower right"} if len(results.arms) <= MOST_INSIDE else {}
    options = {
        "line_colors": list(COLOURS),
        "line_styles": list(DASHES),
        "line_widths": [1.8],
        "plot_options": {"rc": STYLE, "legend": legend},
        "xlabel_performance_profile": "Evaluations, as a multiple of the fastest arm's",
        "xlabel_data_profile": "Evaluations, in units of n + 1",
        "ylabel_performance_profile": label,
        "ylabel_data_profile": label,
    }
    performance, data, *_ = draw_profiles(
        work,
        results.dimensions,
        results.arms,
        f"1e-{order}",
        i_tol=0,
        **dict.fromkeys(("ax_summary_perf", "ax_summary_data", "ax_summary_log_ratio")),
        **dict.fromkeys(("is_summary", "is_perf", "is_data", "is_log_ratio"), False),
        profile_options=get_default_profile_options(None, Feature("plain"), options),
        curves=defaultdict(lambda: defaultdict(dict)),
    )
    return {f"performance_1e-{order:02}": performance, f"data_1e-{order:02}": data}


def cost(scores: pd.DataFrame, arms: list[str]) -> Figure:
    """Tokens stand in for the cost unless every model has prices."""
    spent, label = scores["cost"], "Cost of a trial, in the unit of the prices"
    if spent.isna().any() or not spent.any():
        spent, label = scores["input_tokens"] + scores["output_tokens"], "Tokens a trial"
    figure = Figure()
    axes = figure.subplots()
    marks = []
    for row, x in zip(scores.itertuples(), spent / scores["trials"], strict=True):
        own = colour(arms.index(row.arm))
        axes.plot([x, x], [row.low, row.high], color=own, alpha=0.5)
        marks += axes.plot(x, row.score, "o", color=own)
    axes.set(xlabel=label, ylabel="Score, with its 95% interval", ylim=(0, 1.05))
    axes.legend(marks, scores["arm"])
    return figure


def convergence(steps: Array, digits: Array, arms: list[str]) -> Figure:
    """The mean digits gained, [arm, step]."""
    figure = Figure()
    axes = figure.subplots()
    lines = [axes.plot(steps, own, lw=1.8, **line(arm))[0] for arm, own in enumerate(digits)]
    axes.set(xlabel="Evaluations a variable", ylabel="Mean digits gained", ylim=(0, MOST_DIGITS))
    axes.margins(x=0)
    axes.legend(lines, arms, loc="upper left")
    return figure


def curves(points: pd.DataFrame, axis: str, measure: str, arms: list[str]) -> Figure:
    """A domain's scores with their intervals, against the column `axis`."""
    figure = Figure(layout="constrained")
    axes, lines = figure.subplots(), {}
    for arm, own in points.groupby("arm", sort=False):
        place, x = arms.index(arm), own[axis]
        if x.any():  # A rival costs nothing, and has no place among costs.
            [lines[arm]] = axes.plot(x, own["score"], marker=".", **line(place))
            axes.fill_between(x, own["low"], own["high"], color=colour(place), alpha=0.15, lw=0)
    axes.set(xlabel=AXES[axis], ylabel=measure.capitalize())
    axes.legend(lines.values(), lines)
    return figure
