"""A run as a sequence of calls: where each fell, and where the search stalled or turned."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

# Progress closes at least this share of the gap between the best value so far and the run's lowest.
LEAST_GAIN = 0.05
FRESH_STARTS = ("restart", "reset")  # Arguments that make a method start afresh.


@dataclass(frozen=True)
class Step:
    """One call of a tool. `call` is its number in the history, and 0 if it is not a search."""

    tool: str
    call: int = 0
    arguments: Mapping[str, Any] = field(default_factory=dict)
    by: str = ""
    ending: str = ""
    words: str = ""  # What the model said before it called.
    reply: str = ""
    remark: str = ""  # What happened, if it was not a call that was carried out.
    bad: bool = False


@dataclass(frozen=True)
class Stall:
    """Evaluations `first` to `last` made no progress."""

    first: int
    last: int


@dataclass(frozen=True)
class Event:
    """A step in its place: it asked for `spent` of the evaluations `first` to `last`."""

    step: Step
    first: int
    last: int
    spent: int
    best: float
    improved: bool
    switch: str  # How it differs from the search before it, if it does.
    stalls: list[Stall]  # Those that begin in it.


def shortest_stall(variables: int) -> int:
    """Enough evaluations for any of the methods to rebuild what it knows, twice over."""
    return 4 * variables + 8


def find_stalls(best: pd.Series, variables: int) -> list[Stall]:
    """`best` is the best value after each evaluation, and infinite before the first success."""
    with np.errstate(all="ignore"):
        gaps = np.nan_to_num(best.to_numpy() - best.min(), nan=math.inf, posinf=math.inf)
    progress = [0]
    for row, gap in enumerate(gaps):
        if gap < (1 - LEAST_GAIN) * gaps[progress[-1]]:
            progress.append(row)
    return [
        Stall(row + 2, following)
        for row, following in zip(progress, [*progress[1:], len(gaps)], strict=True)
        if following - row > shortest_stall(variables)
    ]


def place(
    steps: Sequence[Step], frame: pd.DataFrame, best: pd.Series, stalls: Sequence[Stall]
) -> list[Event]:
    """The steps along the evaluations. One that spent none stands after the latest before it."""
    asked = frame.groupby("call").groups
    searched = frame.index[frame["call"] > 0]
    last = int(searched[0]) - 1 if len(searched) else len(frame)
    events: list[Event] = []
    earlier, untold = None, list(stalls)
    for step in steps:
        own = asked.get(step.call, []) if step.call else []
        first, switch, begun = last + 1, "", []
        if len(own):
            first, last = int(own[0]), int(own[-1])
            switch, earlier = _switch(earlier, step), step
            begun = [stall for stall in untold if stall.first <= last]
            untold = untold[len(begun) :]
        before, after = best.get(first - 1, math.inf), best.get(last, math.inf)
        events.append(Event(step, first, last, len(own), after, after < before, switch, begun))
    return events


def _switch(earlier: Step | None, step: Step) -> str:
    if earlier is None:
        return ""
    if step.by != earlier.by:
        return f"{step.by or 'the solver'} takes over"
    if step.tool != earlier.tool:
        return f"switch from {earlier.tool}"
    return next((name for name in FRESH_STARTS if step.arguments.get(name)), "")
