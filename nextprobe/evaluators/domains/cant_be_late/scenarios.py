"""Scenarios by split: generated, or read from a user's traces."""

import itertools
import json
import math
import random
from typing import Any

from nextprobe.core.errors import InputError
from nextprobe.core.tables import read_table
from nextprobe.core.tables.numbers import decimal_mark, number
from nextprobe.core.tables.table import read_text
from nextprobe.evaluators.domains import options
from nextprobe.evaluators.domains.algorithms import digest
from nextprobe.evaluators.domains.cant_be_late.simulator import HOUR, TICK, Scenario
from nextprobe.evaluators.domains.examples import SPLITS

COLUMNS = "split", "trace", "start_tick", "work_hours", "deadline_hours", "overhead_hours"
WINDOW = 554  # Ticks.
WORK, DEADLINES, OVERHEADS = 48, (52, 70, 92), (0.02, 0.2, 0.4)  # Hours.
# Spells with and without spot are log-normal: mostly brief, and now and then days long. A trace's
# tilt lengthens one kind and shortens the other.
MEDIAN_TICKS, SPREAD, TILT = {"1": 2.4, "0": 2.0}, 1.5, 0.7
Splits = dict[str, list[Scenario]]


def generate(size: int, seed: int) -> Splits:
    """Every scenario has a trace of its own. Deadlines and overheads take turns."""
    settings = list(itertools.product(OVERHEADS, DEADLINES))
    splits: Splits = {split: [] for split in SPLITS}
    for split, place in itertools.product(SPLITS, range(size)):
        overhead, deadline = settings[(place + 4) % len(settings)]  # The middle one comes first.
        trace = _trace(random.Random(f"{seed} {split} {place}"))
        splits[split].append(Scenario(trace, WORK * HOUR, deadline * HOUR, overhead * HOUR))
    return splits


def _trace(chance: random.Random) -> str:
    tilt, trace = chance.gauss(0, TILT), ""
    states = itertools.cycle((("1", tilt), ("0", -tilt)))
    while len(trace) < 2 * WINDOW:  # The first half is dropped, so that it starts within a spell.
        state, shift = next(states)
        spell = chance.lognormvariate(math.log(MEDIAN_TICKS[state]) + shift, SPREAD)
        trace += state * math.ceil(min(spell, WINDOW))
    return trace[WINDOW : 2 * WINDOW]


def load(
    traces_file: Any, splits_file: Any, size: int | None, seed: int, allow_overlap: bool = False
) -> Splits:
    """The scenarios that a table cuts from the traces, or a sample of `size` from each split."""
    traces, splits = _traces(traces_file), {split: list[Scenario]() for split in SPLITS}
    table = read_table(options.path(splits_file, "splits"), COLUMNS)
    columns = table.columns(COLUMNS)
    mark = decimal_mark(table, (row.cell(k) for row in table.rows for k in columns[2:]))
    windows = []
    for row in table.rows:
        split, trace, *cells = map(row.cell, columns)
        figures = [number(cell, mark, table.where(row)) for cell in cells]
        try:
            if split not in splits:
                raise ValueError(f"the split must be train, val or test, not {split!r}")
            if trace not in traces:
                raise ValueError(f"the traces file has no trace {trace!r}")
            splits[split].append(_scenario(traces[trace], *figures))
        except ValueError as error:
            raise InputError(f"In {table.where(row)}: {error}.") from None
        end = figures[0] + splits[split][-1].deadline // TICK
        windows.append((trace, figures[0], end, split, table.where(row)))
    if not allow_overlap:
        _require_apart(windows)
    for split, scenarios in splits.items():
        if not scenarios:
            raise InputError(f"{splits_file} has no row for the split {split}; add some.")
        if size is not None and size < len(scenarios):
            splits[split] = random.Random(digest(seed, split)).sample(scenarios, size)
    return splits


def _require_apart(windows: list[tuple[str, float, float, str, str]]) -> None:
    """A policy would be tested on ticks that it has learned from."""
    ends: dict[tuple[str, str], float] = {}
    for trace, start, end, split, where in sorted(windows):
        for other in SPLITS:
            if other != split and start < ends.get((trace, other), 0):
                raise InputError(
                    f"In {where}: this {split} scenario shares ticks of {trace!r} with one in "
                    f"{other}, so they are not held out. Move one, or set allow_overlap to true."
                )
        ends[trace, split] = max(end, ends.get((trace, split), 0))


def _scenario(trace: str, tick: float, *hours: float) -> Scenario:
    if not tick.is_integer():
        raise ValueError("start_tick must be a whole number")
    start, (work, deadline, overhead) = int(tick), (time * HOUR for time in hours)
    if not (1 <= work <= deadline <= WINDOW * TICK and 0 <= overhead <= deadline):
        raise ValueError(
            "the work must be positive, the overhead not negative, and both within a deadline of "
            f"at most {WINDOW * TICK / HOUR:.2f} hours"
        )
    if math.ceil((work + overhead) / TICK) > deadline // TICK:
        raise ValueError("no policy can meet this deadline; make it later")
    if not 0 <= start <= len(trace) - deadline // TICK:
        raise ValueError(f"the scenario must lie within its trace, which has {len(trace)} ticks")
    return Scenario(trace[start : start + WINDOW], work, deadline, overhead)


def _traces(path: Any) -> dict[str, str]:
    text = read_text(options.path(path, "traces"))
    try:
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"The traces file {path} is not JSON: {error}.") from None
    match content:
        case {"gap_seconds": gap, "available": dict(traces)} if gap == TICK:
            if all(isinstance(trace, str) and not trace.strip("01") for trace in traces.values()):
                return traces
    raise InputError(
        f'The traces file {path} must look like {{"gap_seconds": {TICK}, "available": {{"NAME": '
        '"1101..."}}, with a character for each tick, and 1 where spot is available.'
    )
