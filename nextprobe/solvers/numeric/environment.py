"""What methods and analysis tools see of a run."""

import math
from typing import Any

import numpy as np

from nextprobe.core.ledger import Evaluation, Ledger
from nextprobe.core.types import Array
from nextprobe.solvers.numeric.history import History
from nextprobe.solvers.numeric.merit import Merit
from nextprobe.solvers.numeric.settings import Settings
from nextprobe.solvers.numeric.space import Space

ROUNDING = 1e-12  # Values that differ by a smaller share are the same.


class Environment:
    """A read-only view of the ledger, and what the methods have learned for each other."""

    def __init__(self, space: Space, ledger: Ledger[Array], rng: np.random.Generator) -> None:
        self.space, self._ledger, self.rng = space, ledger, rng
        self.history, self.settings = History(space, Merit()), Settings()
        self.dimension, self.scale = space.dimension, space.scale.copy()
        self.noisy: bool | None = None
        self.noise_deviation = 0.0  # Near the incumbent; 0 while unknown.
        self.minimum: int | None = None  # The best row at which a convergence test has held.
        self.methods: dict[str, Any] = {}  # Each search tool's state, by name.

    @property
    def budget(self) -> int:
        """The most evaluations that may be charged."""
        return self._ledger.budget or 0

    @property
    def spent(self) -> int:
        """Evaluations that have been charged."""
        return self._ledger.charged

    @property
    def remaining(self) -> int:
        """Evaluations that may still be asked for."""
        return int(self._ledger.remaining)

    @property
    def pending(self) -> list[Evaluation[Array]]:
        """The evaluations that have been charged and have no result yet."""
        return [*self._ledger.pending.values(), *self._ledger.unissued]

    @property
    def pending_points(self) -> Array:
        """Their points, one a row."""
        points = [evaluation.input for evaluation in self.pending]
        return np.reshape(points, (len(points), self.dimension))

    @property
    def incumbent(self) -> Array:
        """The point with the lowest value; the start until there is one."""
        history = self.history
        return history.points[history.best] if len(history) else self.space.start

    def record(self, evaluation: Evaluation[Array]) -> int:
        """Add a row to the history. Two values for one point prove that there is noise."""
        earlier, row = self.history.find(evaluation.input), self.history.add(evaluation)
        if earlier is not None and self.noisy is None:
            first, second = self.history.values[[earlier, row]].tolist()
            if ROUNDING * abs(first) < abs(first - second) < math.inf:
                self.noisy, self.noise_deviation = True, abs(first - second) / math.sqrt(2)
        return row

    def declare_minimum(self, row: int) -> None:
        """Note that a method has converged at a row."""
        values = self.history.values
        if self.minimum is None or values[row] <= values[self.minimum]:
            self.minimum = row
