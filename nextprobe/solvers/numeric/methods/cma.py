"""CMA-ES, by the cmaes package, with its state held as plain data between generations."""

from dataclasses import dataclass, field
from typing import Annotated, Any

import numpy as np
from annotated_types import Interval

from nextprobe.core.types import Array
from nextprobe.solvers.numeric.environment import Environment
from nextprobe.solvers.numeric.methods.base import Local, Reason, SearchArguments, Stop

# The package can only be saved by pickling, so what it has learned is read from these attributes.
LEARNED = ("_mean", "_sigma", "_C", "_p_sigma", "_pc", "_g")


@dataclass(frozen=True, kw_only=True)
class CmaArguments(SearchArguments):
    """An evolution strategy that uses only ranks. Slow, but sure on rugged or kinked functions."""

    population: Annotated[int, Interval(ge=4, le=10_000)] | None = None
    """Points in a generation. By default 4 + 3 ln n."""


@dataclass
class Cma(Local):
    """It works in steps from `origin`, in units of the scales times the first radius."""

    learned: dict[str, Any] = field(default_factory=dict)
    origin: Array = field(default_factory=lambda: np.empty(0))
    unit: Array = field(default_factory=lambda: np.empty(0))
    population: int | None = None

    def configure(self, env: Environment, arguments: SearchArguments) -> None:
        super().configure(env, arguments)
        self.population = getattr(arguments, "population", None) or self.population
        if arguments.radius:
            self.learned = {}

    def moved(self, env: Environment, far: bool) -> None:
        if far:
            self.learned = {}
        elif self.learned:
            self.learned["_mean"] = (env.incumbent - self.origin) / self.unit

    def plan(self, env: Environment, rows: list[int], count: int) -> list[Array]:
        from cmaes import CMA

        self.improve(env, rows)
        if not self.learned:
            rows, self.origin = [], env.history.points[self.centre].copy()
            self.unit = self.radius * env.scale / np.sqrt(env.dimension)
        # The package needs two variables; a second one that nothing depends on does no harm.
        n, seed = max(env.dimension, 2), int(env.rng.integers(2**31))
        strategy = CMA(np.zeros(n), 1.0, seed=seed, population_size=len(rows) or self.population)
        for name, value in self.learned.items():
            setattr(strategy, name, np.resize(value, n) if name == "_mean" else value)
        if rows:
            steps = env.rng.standard_normal((len(rows), n)) * strategy._sigma + strategy._mean
            steps[:, : env.dimension] = (env.history.points[rows] - self.origin) / self.unit
            values = env.history.values[rows]
            if values.min() == values.max() and values[0] > env.history.values[self.centre]:
                strategy._sigma /= 2  # All failed, or all on one plateau above the centre.
            elif values.min() == values.max():
                raise Stop(Reason.FAILURES if values[0] == np.inf else Reason.PLATEAU)
            elif np.abs(steps).max() > 1e30:
                raise FloatingPointError("the distribution has run away")
            else:
                ranks = values.argsort().argsort()
                strategy.tell(list(zip(steps, ranks.tolist(), strict=True)))
        self.learned = {name: getattr(strategy, name) for name in LEARNED}
        widths = strategy._sigma * np.sqrt(strategy._C.diagonal()[: env.dimension])
        self.radius = float(np.linalg.norm(widths * self.unit / env.scale))
        self.check_radius(env, self.radius)
        size = self.population or strategy.population_size
        return [self.origin + self.unit * strategy.ask()[: env.dimension] for _ in range(size)]
