"""Global search: candidates are ranked by a radial-basis surrogate and by their novelty."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from nextprobe.core.types import Array
from nextprobe.solvers.numeric.environment import Environment
from nextprobe.solvers.numeric.linalg import solve
from nextprobe.solvers.numeric.methods.base import SearchArguments, Staged
from nextprobe.solvers.numeric.sampling import REMEMBERED, directions, known_points, spread_points

GREED_CYCLE = (0.3, 0.5, 0.8, 0.95)  # The surrogate's weight against novelty.
CANDIDATES = 300
MOST_NODES = 150


@dataclass(frozen=True, kw_only=True)
class SurrogateArguments(SearchArguments):
    """Look for other basins within `radius` (3 at first) of the best point, by a surrogate."""


@dataclass
class Surrogate(Staged):
    """It never converges: it goes on until its allowance is spent."""

    radius: float = 3.0
    turn: int = 0

    def configure(self, env: Environment, arguments: SearchArguments) -> None:
        self.radius = arguments.radius or self.radius

    def plan(self, env: Environment, rows: list[int], count: int) -> list[Array]:
        centre, unit = env.incumbent, self.radius * env.scale
        nodes, heights = self._nodes(env, centre, unit)
        if len(nodes) < env.dimension + 2 or not heights.any():
            return spread_points(env, centre, self.radius * env.rng.uniform(0.3, 1), count)
        size = CANDIDATES + count
        steps = directions(env.rng, size, env.dimension) * env.rng.random((size, 1)) ** 1.5
        points = env.space.clip(centre + unit * steps)
        steps = (points - centre) / unit
        predicted = _unit_range(_interpolate(nodes, heights, steps))
        gaps = cdist(steps, (known_points(env) - centre) / unit).min(axis=1)
        chosen = []
        for _ in range(count):
            greed, self.turn = GREED_CYCLE[self.turn % len(GREED_CYCLE)], self.turn + 1
            merit = greed * predicted - (1 - greed) * _unit_range(gaps) + (gaps < 1e-3)
            best = int(merit.argmin())
            chosen.append(points[best])
            gaps = np.minimum(gaps, np.linalg.norm(steps - steps[best], axis=1))
        return chosen

    def _nodes(self, env: Environment, centre: Array, unit: Array) -> tuple[Array, Array]:
        """The best point of each small cell nearby, and the values, capped at their median."""
        history = env.history
        if history.least == np.inf:
            return np.empty((0, env.dimension)), np.empty(0)
        rows = np.append(np.arange(max(len(history) - REMEMBERED, 0), len(history)), history.best)
        rows = rows[history.values[rows].argsort(kind="stable")]
        steps = (history.points[rows] - centre) / unit
        kept = np.sort(np.unique(np.round(steps * 50), axis=0, return_index=True)[1])
        kept = kept[np.abs(steps[kept]).max(axis=1) < 5][: max(MOST_NODES, 2 * env.dimension)]
        differences = history.values[rows[kept]] / 2 - history.least / 2
        cap = (
            np.median(differences[differences < np.inf])
            or differences[differences < np.inf].max()
            or 1.0
        )
        return steps[kept], np.minimum(differences, cap) / cap


def _interpolate(nodes: Array, heights: Array, at: Array) -> Array:
    """A cubic radial-basis interpolant with a linear trend."""
    trend = np.column_stack([np.ones(len(nodes)), nodes])
    corner = -1e-10 * np.eye(trend.shape[1])
    kernel = cdist(nodes, nodes) ** 3 + 1e-8 * np.eye(len(nodes))
    system = np.block([[kernel, trend], [trend.T, corner]])
    weights = solve(system, np.append(heights, np.zeros(len(corner))))
    return np.column_stack([cdist(at, nodes) ** 3, np.ones(len(at)), at]) @ weights


def _unit_range(values: Array) -> Array:
    return np.asarray((values - values.min()) / (np.ptp(values) or 1.0))
