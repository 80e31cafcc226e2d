"""The first points around a start: one along each axis, which also checks the scales."""

import math
from dataclasses import dataclass, field

import numpy as np

from nextprobe.solvers.numeric.environment import Environment
from nextprobe.solvers.numeric.methods.base import Probe
from nextprobe.solvers.numeric.sampling import along


@dataclass
class AxisProbe:
    """A move along an axis from a row, or from the start (-1) while that is pending."""

    axis: int
    base: int
    retry: bool


@dataclass
class Opening:
    """Each probe leaves from the best point so far. One that fails is tried the other way."""

    todo: list[list[int]]  # Pairs of an axis and a sign; a negative sign marks a second try.
    rescale: bool
    moves: list[list[int]] = field(default_factory=list)  # Triples: axis, base row, row.
    waiting: int = 0

    @classmethod
    def of(cls, dimension: int, rescale: bool) -> "Opening":
        """An opening with all its probes still to make."""
        return cls([[axis, 1] for axis in range(dimension)], rescale)

    def ask(self, env: Environment, centre: int, radius: float, count: int) -> list[Probe]:
        """The next probes; none once all have been handed out."""
        if not self.todo and not self.waiting and self.rescale:
            self._raise_scales(env, centre)
        turns, self.todo = self.todo[:count], self.todo[count:]
        self.waiting += len(turns)
        base = centre if len(env.history) else -1
        start = env.history.points[base] if base >= 0 else env.space.start
        return [
            Probe(along(env, start, axis, sign * radius), AxisProbe(axis, base, sign < 0))
            for axis, sign in turns
        ]

    def tell(self, env: Environment, row: int, probe: AxisProbe) -> None:
        """Note the probe, and plan a second try if it failed."""
        self.waiting -= 1
        self.moves.append([probe.axis, probe.base, row])
        if env.history.values[row] == math.inf and not probe.retry:
            self.todo.insert(0, [probe.axis, -1])

    def _raise_scales(self, env: Environment, centre: int) -> None:
        """A start near zero may mean a small unit, or nothing. If a step of its size changed the
        value far less than the others did, it meant nothing."""
        self.rescale = False
        changes, settings = np.full(env.dimension, np.nan), env.settings
        values, start = env.history.values, env.history.find(env.space.start) or 0
        for axis, base, row in self.moves:
            changes[axis] = abs(values[row] - values[base if base >= 0 else start])
        measured, room = np.isfinite(changes), env.space.largest_scale / env.scale
        if not (measured & (room > 1)).any():
            return
        trusted = changes[measured & (room < 3)]
        usual = np.median(trusted) if trusted.size else changes[measured].max()
        usual = max(usual, (0.1 + settings.x3) * abs(env.history.values[centre])) if not trusted.size else usual
        wanted = settings.rescale_share * usual / np.maximum(changes, 1e-300)
        factors = np.where(measured, np.clip(wanted, 1, room), 1)
        env.scale = env.scale * factors
        self.todo = [[int(axis), 1] for axis in np.flatnonzero(factors > settings.reprobe)]
