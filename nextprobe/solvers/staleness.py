"""Whether a resumed run still has the objective that it was stored with.

No fingerprint sees all the files and modules that an objective reads, so a stored result is
measured again.
"""

import itertools
import math
import statistics
from collections.abc import Callable
from pathlib import Path

from nextprobe.core.errors import InputError

ROUNDING = 1e-9  # Results that differ by a smaller share are the same.
DEVIATIONS = 4.0
# Where only the checks show noise, they may lie far closer together than it is wide.
UNKNOWN_DEVIATIONS = 10.0
MOST_CHECKS = 4


class Stale(InputError):
    """A folder holds a run of another objective or evaluator."""

    def __init__(self, finding: str, remedy: str = "") -> None:
        super().__init__(f"{finding} {remedy}".strip())
        self.finding = finding


def disagreement(stored: float, deviation: float, measure: Callable[[], float]) -> float | None:
    """The new result, if it shows a change. `deviation` is that of the known noise in the
    difference from the stored result, or 0. One that is off is measured once more; and again if
    only that shows noise, and leaves the matter open. NaN is a failure."""
    allowed = ROUNDING * abs(stored) + DEVIATIONS * deviation
    fresh: list[float] = []
    while len(fresh) < MOST_CHECKS:
        fresh.append(value := measure())
        if abs(value - stored) <= allowed or not (math.isfinite(value) or math.isfinite(stored)):
            return None
        if len(fresh) == 1:
            continue
        if not math.isfinite(sum(fresh) + stored):
            return next(filter(math.isfinite, fresh), value)
        if max(fresh) - min(fresh) <= allowed:  # The known noise explains the checks.
            return None if abs(statistics.mean(fresh) - stored) <= allowed else value
        if abs(statistics.mean(fresh) - stored) <= UNKNOWN_DEVIATIONS * statistics.stdev(fresh):
            return None
    return value


def set_aside(folder: Path) -> Path:
    """Move a closed run out of the way of a new one, and give its new place."""
    places = (folder.with_name(f"{folder.name}-stale-{k}") for k in itertools.count(1))
    return folder.rename(next(place for place in places if not place.exists()))
