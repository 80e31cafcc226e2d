"""CMA-ES with active covariance updates, after Hansen's tutorial (arXiv:1604.00772, table 1)."""

import math
from dataclasses import dataclass, field
from typing import Annotated

import numpy as np
from annotated_types import Interval

from nextprobe.core.types import Array
from nextprobe.solvers.numeric.environment import Environment
from nextprobe.solvers.numeric.linalg import Breakdown, eigen, norm
from nextprobe.solvers.numeric.methods.base import Local, Reason, SearchArguments, Stop


@dataclass(frozen=True, kw_only=True)
class CmaArguments(SearchArguments):
    """An evolution strategy that uses only ranks. Slow, but sure on rugged or kinked functions."""

    population: Annotated[int, Interval(ge=4, le=10_000)] | None = None
    """Points in a generation. By default 4 + 3 ln n."""


@dataclass
class Distribution:
    """A normal distribution of covariance sigma² · `covariance`, with its evolution paths."""

    mean: Array
    sigma: float
    covariance: Array
    sigma_path: Array
    covariance_path: Array
    generation: int = 0

    def power(self, exponent: float) -> Array:
        """A power of the covariance matrix."""
        variances, axes = eigen(self.covariance)
        powers = np.maximum(variances, 1e-20 * variances[-1]) ** exponent
        return np.asarray((axes * powers) @ axes.T)

    def adapt(self, ranked: Array) -> None:
        """Learn from a generation's points, the best first."""
        (size, n), steps = ranked.shape, (ranked - self.mean) / self.sigma
        weights = math.log((size + 1) / 2) - np.log(np.arange(1, size + 1))
        good, bad = weights[: size // 2], weights[size // 2 :]
        mu, mu_bad = good.sum() ** 2 / (good @ good), bad.sum() ** 2 / (bad @ bad)
        c_sigma, c_path = (mu + 2) / (n + mu + 5), (4 + mu / n) / (n + 4 + 2 * mu / n)
        c_one = 2 / ((n + 1.3) ** 2 + mu)
        c_mu = min(1 - c_one, 2 * (mu - 2 + 1 / mu) / ((n + 2) ** 2 + mu))
        good /= good.sum()
        limits = 1 + c_one / c_mu, 1 + 2 * mu_bad / (mu + 2), (1 - c_one - c_mu) / (n * c_mu)
        bad *= min(limits) / -bad.sum()

        move, whitener = good @ steps[: len(good)], self.power(-0.5)
        self.mean, self.generation = self.mean + self.sigma * move, self.generation + 1
        self.sigma_path *= 1 - c_sigma
        self.sigma_path += math.sqrt(c_sigma * (2 - c_sigma) * mu) * whitener @ move
        length = norm(self.sigma_path) / (math.sqrt(n) * (1 - 1 / (4 * n) + 1 / (21 * n * n)))
        damping = 1 + c_sigma + 2 * max(math.sqrt((mu - 1) / (n + 1)) - 1, 0)
        self.sigma *= math.exp(min(c_sigma / damping * (length - 1), 10))

        # While sigma grows fast, the covariance's path stalls.
        warmed = math.sqrt(1 - (1 - c_sigma) ** (2 * self.generation))
        stalls, share = length / warmed >= 1.4 + 2 / (n + 1), c_path * (2 - c_path)
        self.covariance_path *= 1 - c_path
        self.covariance_path += (not stalls) * math.sqrt(share * mu) * move
        self.covariance *= 1 + c_one * (stalls * share - 1) - c_mu * weights.sum()
        bad *= n / (((steps[len(good) :] @ whitener) ** 2).sum(axis=1) + 1e-8)
        self.covariance += c_one * np.outer(self.covariance_path, self.covariance_path)
        self.covariance += c_mu * (steps.T * weights) @ steps


@dataclass
class Cma(Local):
    """It works in steps from `origin`, in units of the scales times the first radius."""

    learned: Distribution | None = None
    origin: Array = field(default_factory=lambda: np.empty(0))
    unit: Array = field(default_factory=lambda: np.empty(0))
    population: int | None = None

    def configure(self, env: Environment, arguments: SearchArguments) -> None:
        super().configure(env, arguments)
        self.population = getattr(arguments, "population", None) or self.population
        if arguments.radius:
            self.learned = None

    def moved(self, env: Environment, far: bool) -> None:
        if far:
            self.learned = None
        elif self.learned:
            self.learned.mean = (env.incumbent - self.origin) / self.unit

    def plan(self, env: Environment, rows: list[int], count: int) -> list[Array]:
        n, values = env.dimension, env.history.values[rows]
        self.improve(env, rows)
        if not (learned := self.learned):
            self.origin = env.history.points[self.centre].copy()
            self.unit = self.radius * env.scale / math.sqrt(n)
            learned = Distribution(np.zeros(n), 1.0, np.eye(n), np.zeros(n), np.zeros(n))
        elif rows and values.min() < values.max():
            steps = (env.history.points[rows] - self.origin) / self.unit
            if np.abs(steps).max() > 1e30:
                raise Breakdown("the distribution has run away")
            learned.adapt(steps[values.argsort()])
        elif rows and values[0] > env.history.values[self.centre]:
            learned.sigma /= 2  # All failed, or all on one plateau above the centre.
        elif rows:
            raise Stop(Reason.FAILURES if values[0] == np.inf else Reason.PLATEAU)
        widths = learned.sigma * np.sqrt(learned.covariance.diagonal())
        self.learned, self.radius = learned, norm(widths * self.unit / env.scale)
        self.check_radius(env, self.radius)
        size = self.population or 4 + int(3 * math.log(max(n, 2)))
        draws = env.rng.standard_normal((size, n)) @ learned.power(0.5)
        return list(self.origin + self.unit * (learned.mean + learned.sigma * draws))
