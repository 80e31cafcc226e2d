"""The page of one run: its convergence, which tool acted when, and its points."""

import base64
import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from nextprobe.profiles.page import write_page
from nextprobe.profiles.plots import colour

MOST_ROWS = 1000
MOST_PANELS = 24
DRAWABLE = 1e150


def write_run_page(path: Path, summary: Mapping[str, Any], frame: pd.DataFrame) -> Path:
    """`frame` has a row for each evaluation, and a column for each name in summary["x"]."""
    colours = {tool: colour(k) for k, tool in enumerate(frame["tool"].unique())}
    names, pictures = list(summary["x"]), {}
    if not frame["failed"].all():
        pictures["Convergence"] = _png(_convergence(frame, colours))
        pictures["Variables"] = _png(_variables(frame, names[:MOST_PANELS], colours))
    return write_page(
        path,
        "run.html",
        run=summary,
        names=names,
        colours=colours,
        pictures=pictures,
        rows=list(frame.tail(MOST_ROWS).iloc[::-1].to_dict("index").items()),
        total=len(frame),
    )


def _convergence(frame: pd.DataFrame, colours: dict[str, str]) -> Figure:
    figure = Figure(figsize=(10, 4.8), layout="constrained")
    top, bottom = figure.subplots(2, sharex=True, height_ratios=[12, len(colours) + 1])
    values = frame["fun"].where(~frame["failed"]).clip(-DRAWABLE, DRAWABLE)
    gaps = values - values.min()
    floor = max(gaps[gaps > 0].min() / 3, gaps.median() * 1e-18) if gaps.max() else 1.0
    gaps = gaps.clip(lower=floor)
    top.scatter(frame.index, gaps, s=12, c=frame["tool"].map(colours).tolist())
    top.step(frame.index, gaps.cummin().ffill(), where="post", color="#1c2430", label="best so far")
    if len(failed := frame.index[frame["failed"]]):
        edge = top.get_xaxis_transform()
        top.plot(failed, np.full(len(failed), 0.98), "rx", transform=edge, label="failed")
    top.set(yscale="log", ylabel="value above the lowest")
    top.legend(loc="lower left")
    top.grid(alpha=0.3)
    for level, tool in enumerate(colours):
        calls = frame[frame["tool"] == tool]
        stretches = (calls["call"].diff() != 0) | (calls.index.to_series().diff() != 1)
        spans = [
            (group.index[0] - 0.5, len(group)) for _, group in calls.groupby(stretches.cumsum())
        ]
        bottom.broken_barh(
            spans, (level - 0.4, 0.8), color=colours[tool], edgecolor="white", lw=0.5
        )
    bottom.set_yticks(range(len(colours)), list(colours), parse_math=False)
    bottom.set(xlabel="evaluation", ylim=(len(colours) - 0.5, -0.5))
    bottom.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure


def _variables(frame: pd.DataFrame, names: list[str], colours: dict[str, str]) -> Figure:
    columns = min(len(names), 3)
    lines = -(-len(names) // columns)
    figure = Figure(figsize=(10, 2.3 * lines), layout="constrained")
    best = frame["fun"].where(~frame["failed"]).idxmin()
    for place, name in enumerate(names, 1):
        axes = figure.add_subplot(lines, columns, place)
        axes.scatter(frame.index, frame[name], s=8, c=frame["tool"].map(colours).tolist())
        axes.axhline(frame[name][best], color="#1c2430", linewidth=0.8)
        axes.set_title(name, fontsize=10, parse_math=False)
    return figure


def _png(figure: Figure) -> str:
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=130)
    return base64.b64encode(picture.getvalue()).decode()
