"""What methods share: the history, the budget, the incumbent and what is known of the noise."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nextprobe.core.ledger import Chooser, Origin
from nextprobe.core.types import Array
from nextprobe.solvers.numeric.history import History
from nextprobe.solvers.numeric.settings import Settings
from nextprobe.solvers.numeric.space import Space


@dataclass
class Request:
    """A point that has been charged and awaits its value. `memo` is for the method that asked."""

    point: Array
    tool: str
    call: int
    memo: Any = None
    crashes: int = 0
    chosen_by: str = Chooser.USER.value

    @property
    def origin(self) -> Origin:
        """What asked for the point."""
        return Origin(self.tool, self.call, self.chosen_by)


@dataclass
class Environment:
    """The one gate to the objective: a point is charged here before anyone may evaluate it."""

    space: Space
    budget: int
    rng: np.random.Generator
    settings: Settings = field(default_factory=Settings)
    noisy: bool | None = None
    noise_deviation: float = 0.0  # Near the incumbent; 0 while unknown.
    minimum: int | None = None  # The best row at which a method's convergence test has held.
    spent: int = 0
    pending: dict[int, Request] = field(default_factory=dict)
    methods: dict[str, Any] = field(default_factory=dict)  # Each search tool's state, by name.

    def __post_init__(self) -> None:
        self.history = History(self.space)
        self.scale = self.space.scale.copy()
        self.dimension = self.space.dimension

    @property
    def remaining(self) -> int:
        """Evaluations that may still be asked for."""
        return max(self.budget - self.spent, 0)

    @property
    def incumbent(self) -> Array:
        """The point with the lowest value; the start until there is one."""
        history = self.history
        return history.points[history.best] if len(history) else self.space.start

    @property
    def pending_points(self) -> Array:
        """The points that await their values, one a row."""
        points = [request.point for request in self.pending.values()]
        return np.reshape(points, (len(points), self.dimension))

    def charge(self, request: Request) -> int:
        """Spend an evaluation on a point, moved within the bounds; return its ticket."""
        if not self.remaining:
            raise RuntimeError("the budget is spent")
        if np.isnan(request.point).any():
            raise FloatingPointError("a point is not a number")
        request.point = self.space.clip(request.point)
        self.spent += 1
        self.pending[self.spent] = request
        return self.spent

    def declare_minimum(self, row: int) -> None:
        """Note that a method has converged at a row."""
        values = self.history.values
        if self.minimum is None or values[row] <= values[self.minimum]:
            self.minimum = row
