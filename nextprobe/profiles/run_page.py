"""The page of one run: its calls beside its convergence, its path, and its points."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import matplotlib
import pandas as pd

from nextprobe.profiles import run_plots, timeline
from nextprobe.profiles.page import embedded, write_page
from nextprobe.profiles.plots import STYLE, colour

MOST_ROWS = 1000
MOST_PANELS = 24
DRAWABLE = 1e150


@dataclass(frozen=True)
class RunView:
    """`summary` is plain data. `frame` has a row for each finished evaluation, a column for each
    name in summary["x"] and, if the values that were observed are not the true ones, `clean`."""

    summary: dict[str, Any]
    frame: pd.DataFrame
    steps: Sequence[timeline.Step]
    objective: run_plots.Objective | None = None  # Only one that is free to evaluate.
    rivals: Mapping[str, pd.Series] = field(default_factory=dict)


def write_run_page(path: Path, view: RunView) -> Path:
    """A page that needs no other file, and runs no script."""
    answer, frame = view.summary["x"], view.frame
    names = list(answer)
    values = frame["clean"] if "clean" in frame else frame["fun"].where(~frame["failed"])
    best = _finite(values).fillna(math.inf).cummin()
    stalls = timeline.find_stalls(best, len(names))
    events = timeline.place(view.steps, frame, best, stalls)
    tools = [*frame["tool"], *(event.step.tool for event in events if not event.step.remark)]
    colours = {tool: colour(k) for k, tool in enumerate(dict.fromkeys(tools))}
    drawn = frame[[*names, "tool", "call"]].assign(value=_drawable(values))
    moving = [name for name in names if frame[name].nunique() > 1]
    figures = {}
    with matplotlib.rc_context(STYLE | {"font.size": 9.5}):
        if drawn["value"].notna().any():
            rivals = {name: _drawable(values) for name, values in view.rivals.items()}
            figures["convergence"] = run_plots.convergence(drawn, colours, events, stalls, rivals)
            figures["variables"] = run_plots.variables(drawn, names[:MOST_PANELS], colours, answer)
            if len(moving) == 2:
                objective = view.objective if moving == names else None
                figures["path"] = run_plots.path(drawn, moving, colours, answer, objective)
        pictures = {name: embedded(figure) for name, figure in figures.items()}
    width = max(len(series) for series in (frame, *view.rivals.values())) + 1
    return write_page(
        path,
        "run.html",
        run=view.summary,
        names=names,
        colours=colours,
        pictures=pictures,
        events=events[-MOST_ROWS:],
        calls=len(events),
        stall={"length": timeline.shortest_stall(len(names)), "gain": timeline.LEAST_GAIN},
        axis={"left": run_plots.LEFT, "unit": (run_plots.RIGHT - run_plots.LEFT) / width},
        true_contours=bool(view.objective) and moving == names,
        clean="clean" in frame,
        rows=list(frame.tail(MOST_ROWS).iloc[::-1].to_dict("index").items()),
        total=len(frame),
    )


def _finite(values: pd.Series) -> pd.Series:
    return values.where(values.abs() < math.inf)


def _drawable(values: pd.Series) -> pd.Series:
    return _finite(values).clip(-DRAWABLE, DRAWABLE)
