"""When a descent is over, and where the next one begins."""

import math
from dataclasses import dataclass, field

import numpy as np

from nextprobe.solvers.numeric.environment import Environment
from nextprobe.solvers.numeric.methods.base import Reason, Stop
from nextprobe.solvers.numeric.subproblem import norm
from nextprobe.solvers.numeric.taylor.model import Model
from nextprobe.solvers.numeric.taylor.region import Region
from nextprobe.solvers.numeric.taylor.step import Step

RADIUS_CYCLE = (1.0, 0.4, 3.0)
REMEMBERED_MINIMA = 30


@dataclass
class Restarts:
    """The minima found so far, and how the present descent is doing."""

    minima: list[int] = field(default_factory=list)
    count: int = 0
    first_value: float = math.inf
    stalls: int = 0
    lost: int = 0  # Evaluations in a row whose gain was lost in noise.

    def next_radius(self, env: Environment, centre: int) -> float:
        """End the descent at `centre`. The next looks about as far out as the run has come."""
        self.minima = [*self.minima[-REMEMBERED_MINIMA:], centre]
        travelled = norm((env.incumbent - env.space.start) / env.scale)
        cycle, turn = divmod(self.count, len(RADIUS_CYCLE))
        self.count, self.stalls, self.lost = self.count + 1, 0, 0
        jitter = math.exp(env.rng.normal(0, 0.7)) if cycle else 1.0
        return max(travelled / 2, 1.0) * RADIUS_CYCLE[turn] * jitter

    def check(self, env: Environment, region: Region, model: Model, step: Step) -> None:
        """Raise Stop if the descent has nothing more to gain."""
        settings, level = env.settings, model.sample.level
        gain, inside = step.gain * model.sample.spread, step.length < 0.9
        if self.first_value == math.inf:
            self.first_value = level + model.sample.spread
        progress = min(abs(self.first_value - level), 1e3 * abs(level))
        size = np.abs(env.history.points[region.centre] / env.scale).max()
        stalled = gain <= 4e-15 * abs(level) or (inside and gain < 1e-12 * progress)
        stalled = stalled or region.radius < 1e-13 * (1e-3 + size)
        self.stalls = self.stalls + 1 if stalled and (not model.noise or region.radius < 1e-9) else 0
        close = gain <= max(1e-8 * progress, model.noise * model.sample.spread)
        if inside and (close or region.radius * step.length < 1e-7):
            env.declare_minimum(region.centre)
        if self.stalls >= settings.stalls:
            self.stalls = 0
            raise Stop(Reason.CONVERGED)
        if self.lost > settings.noise_patience * env.dimension:
            self.lost = 0
            raise Stop(Reason.NOISE)
        if self.minima and self._is_hopeless(env, region, model, step):
            raise Stop(Reason.ABANDONED)

    def _is_hopeless(self, env: Environment, region: Region, model: Model, step: Step) -> bool:
        values, sample = env.history.values, model.sample
        gap = sample.level - float(values[self.minima].min())
        if gap < 0:
            return False
        if step.length < 0.9 and step.gain * sample.spread < env.settings.abandon_share * gap:
            return len(sample.rows) > 2 * env.dimension and region.radius < 0.3 * (1+env.settings.x4)
        lower = [row for row in self.minima if values[row] <= sample.level]
        known = region.to_local(env, env.history.points[lower])
        misses = np.linalg.norm(known - step.vector, axis=1)
        return bool((misses <= 0.3 * np.linalg.norm(known, axis=1)).any())
