"""Recorded clean values against the original library."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from nextprobe.core.progress import progress_bar
from nextprobe.core.types import Array
from nextprobe.evaluators.features import Instance
from nextprobe.tasks.audit.files import Files
from nextprobe.tasks.audit.findings import Check, Findings
from nextprobe.tasks.audit.history import Record
from nextprobe.tasks.audit.instances import Instances

AGREEMENT = 1e-12
NUDGES = (4e-16, 4e-15, 4e-14)
PROBES = 4
MARGIN = 4
LONG = 1000  # Replays of more values than this have a progress bar.


def replay_values(
    picks: Sequence[tuple[Record, Sequence[int]]],
    files: Files,
    instances: Instances,
    found: Findings,
) -> int:
    """Replay the evaluations at these places of these attempts, and say how many they were."""
    by_file: Mapping[str, list[tuple[Record, Sequence[int]]]] = defaultdict(list)
    for record, places in picks:
        found.begin(Check.REPLAY)
        by_file[record.file].append((record, places))
    done, total = 0, sum(len(places) for _, places in picks)
    with progress_bar(total, 0, None if total > LONG else False) as show:
        for name, wanted in by_file.items():
            history = files.again(name)
            for record, places in wanted:
                instance = instances.get(record.key.problem, record.key.repetition)
                rows = history.rows[record.key][list(places)]
                points, values = history.points(rows), history.column("clean")[rows].tolist()
                for place, x, recorded in zip(places, points, values, strict=True):
                    if not agrees(instance, x, recorded, value := _value(instance, x)):
                        what = (
                            f"evaluation {place + 1} has clean = {recorded}, and the library "
                            f"gives {value}"
                        )
                        record.blame(found, Check.REPLAY, "replay", what)
                    show(done := done + 1, record.key.problem)
    return done


def agrees(instance: Instance, x: Array, recorded: float, value: float) -> bool:
    """Whether rounding explains how `recorded` differs from `value`, the library's at `x`.

    No fixed tolerance can tell: at a zero minimum, or far out, no digit of a value need be sure.
    So the library is asked how much its value moves when the last digits of `x` do.
    """
    if _same(recorded, value):
        return True
    box = (-np.inf, np.inf) if instance.bounds is None else (instance.bounds.lb, instance.bounds.ub)
    if not np.array_equal(np.clip(x, *box), x):
        return False
    # At least 1, since a tiny variable meets numbers of that size, as in exp(x) - 1.
    size = np.abs(x).max(initial=1.0)
    rng, gap = np.random.default_rng(0), abs(recorded - value)
    for nudge in np.repeat(NUDGES, PROBES):
        moved = np.clip(x + nudge * size * rng.standard_normal(x.size), *box)
        nearby = _value(instance, moved)
        if _same(recorded, nearby) or gap <= MARGIN * abs(nearby - value) < math.inf:
            return True
    return False


def _same(a: float, b: float) -> bool:
    return math.isclose(a, b, rel_tol=AGREEMENT) or (math.isnan(a) and math.isnan(b))


def _value(instance: Instance, x: Array) -> float:
    """An objective that raises is recorded as NaN."""
    try:
        return instance.clean(x)
    except (Exception, SystemExit):
        return math.nan
