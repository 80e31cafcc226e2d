"""A text run's scores against what was spent on them."""

from typing import Literal

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from nextprobe.profiles.plots import colour
from nextprobe.profiles.run_plots import FAINT, INK

LABELS = {"spent": "evaluations", "cost": "cost, as far as it is known"}
# A score this many times the usual range below that range does not stretch the axis.
FAR = 3


def progress(
    members: pd.DataFrame, standings: pd.DataFrame, by: Literal["spent", "cost"]
) -> Figure:
    """The champion's curve, and a point for each candidate. `members` has Member's fields."""
    figure = Figure(figsize=(5.6, 4.0), layout="constrained")
    axes = figure.subplots()
    scores, size = members["score"], 5 if len(members) < 500 else 2.5
    usual = pd.concat([standings["score"], scores.quantile([0.25, 0.75])])
    reach = FAR * (usual.max() - usual.min())
    is_far = scores < usual.min() - reach if reach else pd.Series(False, members.index)
    is_drawn = scores.notna() & ~is_far
    curve = standings[by], standings["score"]
    axes.step(*curve, where="post", color=INK, lw=1.6, label="champion", zorder=3)
    for chosen, label, face, edge in (
        (is_drawn & ~members["is_complete"], "partly scored (estimate)", "none", colour(1)),
        (is_drawn & members["is_complete"], "fully scored", colour(0), colour(0)),
    ):
        if chosen.any():
            points = members.loc[chosen, by], scores[chosen]
            axes.plot(*points, "o", ms=size, mfc=face, mec=edge, mew=0.9, label=label)
    low, high = axes.get_ylim()
    for chosen, label, mark, ink in (
        (scores.isna() & ~members["has_failed"], "no validation score", "|", FAINT),
        (is_far, "far below", "v", colour(0)),
        (members["has_failed"], "failed", "x", "#b3261e"),
    ):
        if chosen.any():
            along, foot = members.loc[chosen, by], axes.get_xaxis_transform()
            axes.plot(along, [0.03] * len(along), mark, ms=5, c=ink, transform=foot, label=label)
            axes.set_ylim(low - 0.06 * (high - low), high)
    axes.set(xlabel=LABELS[by], ylabel="score")
    axes.set_xlim(left=0)
    axes.xaxis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10], integer=by == "spent"))
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=3, frameon=False, fontsize=8.5)
    return figure
