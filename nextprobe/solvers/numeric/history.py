"""The finished evaluations of a run, shared by all methods."""

import copy
import math
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from nextprobe.core.ledger import Evaluation, Origin
from nextprobe.core.types import Array
from nextprobe.solvers.numeric.merit import Merit
from nextprobe.solvers.numeric.space import Space

if TYPE_CHECKING:
    import pandas

SMALLEST_PENALTY = 99_999.0
PENALTY_FACTOR = 1e3
ALIKE = 3.0  # Values within this factor of each other.


class History:
    """`x` and `fun` are for users. Methods read `points`, and `values`: the merits of the
    `outputs`, where a failure is inf, and so is what seems to be a penalty."""

    def __init__(self, space: Space, merit: Merit) -> None:
        self._space, self.merit = space, merit
        self._points = np.empty((64, space.dimension))
        self._values = np.empty(64)
        self._rows: dict[bytes, list[int]] = {}
        self._suspects: dict[float, list[int]] = {}
        self.outputs: list[tuple[float, ...]] = []
        self.observed: list[float] = []
        self.origins: list[Origin] = []
        self.errors: dict[int, str] = {}
        self.best = 0
        self.last_failure = -math.inf

    def __len__(self) -> int:
        return len(self.observed)

    def __repr__(self) -> str:
        return f"<History of {len(self)} evaluations>"

    @property
    def points(self) -> Array:
        """The free variables, a row for each evaluation."""
        return self._points[: len(self.observed)]

    @property
    def values(self) -> Array:
        """The values, with infinity for every kind of failure."""
        return self._values[: len(self.observed)]

    @property
    def least(self) -> float:
        """The lowest value so far; infinity before the first success."""
        return float(self._values[self.best]) if self.observed else math.inf

    @property
    def x(self) -> Array:
        """The points, with all their variables."""
        return self._space.expand(self.points)

    @property
    def fun(self) -> Array:
        """The values as the objective gave them."""
        return np.array(self.observed)

    @property
    def failed(self) -> NDArray[np.bool_]:
        """Whether each evaluation gave no finite value."""
        return ~np.isfinite(self.fun)

    def find(self, point: Array) -> int | None:
        """The first row that holds exactly this point."""
        rows = self._rows.get(_key(point))
        return rows[0] if rows else None

    def has(self, point: Array, outputs: tuple[float, ...]) -> bool:
        """Whether this very evaluation is known."""
        observed = self.merit.value(outputs)
        known = [self.observed[row] for row in self._rows.get(_key(point), [])]
        return observed in known or (math.isnan(observed) and any(map(math.isnan, known)))

    def copy(self) -> "History":
        """A history that later evaluations leave as it is."""
        # The items of these lists cannot change, so they need no copies of their own.
        lists = self.outputs, self.observed, self.origins
        return copy.deepcopy(self, {id(items): items.copy() for items in lists})

    def add(self, evaluation: Evaluation[Array]) -> int:
        """Append a finished evaluation, and return its row."""
        row, point, observed = len(self), evaluation.input, self.merit.value(evaluation.outputs)
        if row == len(self._values):
            self._points = np.concatenate([self._points, np.empty_like(self._points)])
            self._values = np.concatenate([self._values, np.empty_like(self._values)])
        self._points[row] = point
        self._values[row] = observed if math.isfinite(observed) else math.inf
        self._rows.setdefault(_key(point), []).append(row)
        self.observed.append(observed)
        self.outputs.append(evaluation.outputs)
        self.origins.append(evaluation.origin)
        if evaluation.error:
            self.errors[row] = evaluation.error
        if self._values[row] < self.least:
            self.best = row
        self._guess_penalties(row)
        if self._values[row] == math.inf:
            self.last_failure = row
        return row

    def to_frame(self) -> "pandas.DataFrame":
        """A row for each evaluation: x0, x1, ..., fun, failed, tool, call, chosen_by, error."""
        import pandas

        frame = pandas.DataFrame(self.x).add_prefix("x")
        frame.index = pandas.RangeIndex(1, len(self) + 1, name="evaluation")
        return frame.assign(
            fun=self.fun,
            failed=self.failed,
            tool=[origin.tool for origin in self.origins],
            call=[origin.call for origin in self.origins],
            chosen_by=[origin.chosen_by for origin in self.origins],
            error=[self.errors.get(row, "") for row in range(len(self))],
        )

    def _guess_penalties(self, row: int) -> None:
        """A penalty is round, far above the best value, and unlike any other value."""
        if _looks_like_penalty(new := self.observed[row]):
            self._suspects.setdefault(new, []).append(row)
        for value, rows in list(self._suspects.items()):
            others = self.fun if rows == [row] else np.array([new])
            if ((value / ALIKE <= others) & (others / ALIKE <= value) & (others != value)).any():
                self._values[self._suspects.pop(value)] = value
            elif value / PENALTY_FACTOR > abs(self.least):
                self._values[rows] = math.inf


def _key(point: Array) -> bytes:
    return (point + 0.0).tobytes()  # Adding zero turns -0.0 into 0.0.


def _looks_like_penalty(value: float) -> bool:
    """Whether a value is large and typed (1e10, 999999) or the largest float, not computed."""
    if not SMALLEST_PENALTY <= value < math.inf:
        return False
    digits = f"{value:.12e}".partition("e")[0].replace(".", "").rstrip("0")
    return len(set(digits)) == 1 or value > 1e308
