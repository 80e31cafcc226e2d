"""Whether a resumed run still has the objective that it was stored with.

No fingerprint sees all the files and modules that an objective reads, so a stored result is
measured again.
"""

import itertools
import math
from collections.abc import Callable
from pathlib import Path

from nextprobe.core.errors import InputError

ROUNDING = 1e-9  # Results that differ by a smaller share are the same.
DEVIATIONS = 4.0
# Two draws may lie far closer together than their noise is wide.
GAPS = 50.0


class Stale(InputError):
    """A folder holds a run of another objective or evaluator."""

    def __init__(self, finding: str, remedy: str = "") -> None:
        super().__init__(f"{finding} {remedy}".strip())
        self.finding = finding


def disagreement(stored: float, deviation: float, measure: Callable[[], float]) -> float | None:
    """The new result, if it shows a change. `deviation` is that of the known noise in the
    difference from the stored result, or 0. One that is off is measured once more, and NaN is a
    failure."""
    allowed = ROUNDING * abs(stored) + DEVIATIONS * deviation
    fresh = []
    for _ in range(2):
        fresh.append(value := measure())
        if abs(value - stored) <= allowed or not (math.isfinite(value) or math.isfinite(stored)):
            return None
    first, second = fresh
    if not math.isfinite(first + second):
        return first if math.isfinite(first) else second
    allowed += (1 if deviation else GAPS) * abs(first - second)
    return None if abs(first / 2 + second / 2 - stored) <= allowed else second


def set_aside(folder: Path) -> Path:
    """Move a closed run out of the way of a new one, and give its new place."""
    places = (folder.with_name(f"{folder.name}-stale-{k}") for k in itertools.count(1))
    return folder.rename(next(place for place in places if not place.exists()))
