"""The classical trust region on a quadratic that interpolates a small, well-spread set."""

from dataclasses import dataclass, field

import numpy as np

from nextprobe.core.types import Array
from nextprobe.solvers.numeric.constraints import bound_constraints
from nextprobe.solvers.numeric.environment import Environment
from nextprobe.solvers.numeric.linalg import finite, norm
from nextprobe.solvers.numeric.methods.base import Local, SearchArguments
from nextprobe.solvers.numeric.sampling import along
from nextprobe.solvers.numeric.subproblem import constrained_step

FULL_QUADRATIC_UP_TO = 4
STRAY = 2.5  # Radii beyond which a member spoils the geometry.


@dataclass(frozen=True, kw_only=True)
class QuadraticArguments(SearchArguments):
    """A trust region on an interpolating quadratic, with geometry checks. Not for noise."""


class Interpolation:
    """Quadratics through given points whose Hessians have the least Frobenius norm."""

    def __init__(self, points: Array) -> None:
        size, n = points.shape
        affine = np.column_stack([np.ones(size), points])
        corner = np.zeros((n + 1, n + 1))
        system = np.block([[(points @ points.T) ** 2 / 2, affine], [affine.T, corner]])
        self._points = points
        self._inverse = np.linalg.pinv(
            finite(system, "the interpolation system"), 1e-15, hermitian=True
        )[:, :size]

    def through(self, values: Array) -> tuple[Array, Array]:
        """The gradient at zero and the Hessian of the quadratic with these values."""
        solution, size = self._inverse @ values, len(values)
        return solution[size + 1 :], (self._points.T * solution[:size]) @ self._points

    def lagrange(self, s: Array) -> Array:
        """At s, the value of each point's quadratic that is one there and zero at the others."""
        return np.asarray(np.concatenate([(self._points @ s) ** 2 / 2, [1.0], s]) @ self._inverse)


@dataclass
class Quadratic(Local):
    """Each new point replaces the member whose loss harms the geometry least."""

    members: list[int] = field(default_factory=list)
    hessian: Array = field(default_factory=lambda: np.empty(0))  # In units of the scales.
    predicted: float = 0.0  # The fall expected of the pending step; 0 for other points.
    length: float = 0.0

    def moved(self, env: Environment, far: bool) -> None:
        self.predicted = 0.0
        if far:
            self.members = []
        elif self.members:
            self._admit(env, self.centre)

    def plan(self, env: Environment, rows: list[int], count: int) -> list[Array]:
        values = env.history.values
        poor = any(values[row] == np.inf for row in rows)
        if self.predicted and rows:
            ratio = (values[self.centre] - values[rows[0]]) / self.predicted
            poor = not ratio > 0.1
            self.radius *= 0.5 if poor else max(0.5, self.length * (2 if ratio > 0.7 else 1))
        elif poor:
            self.radius /= 2
        repair, self.predicted = poor and bool(self.predicted), 0.0
        self.improve(env, rows)
        for row in [*rows, self.centre]:
            self._admit(env, row)
        self.check_radius(env, self.radius)
        if len(self.members) <= env.dimension:
            self.members, self.hessian = [], np.zeros((env.dimension, env.dimension))
            centre, sides = env.history.points[self.centre], (self.radius, -self.radius)
            return [along(env, centre, k, side) for side in sides for k in range(env.dimension)]
        return [self._next_point(env, repair)]

    def _next_point(self, env: Environment, repair: bool) -> Array:
        centre, origin = env.history.points[self.centre], np.zeros(env.dimension)
        points = self._local(env, self.members)
        interpolation, curvature = Interpolation(points), self.hessian * self.radius**2
        differences = env.history.values[self.members] - env.history.values[self.centre]
        gradient, change = interpolation.through(
            differences - ((points @ curvature) * points).sum(1) / 2
        )
        curvature = curvature + change
        self.hessian = curvature / self.radius**2
        unit = self.radius * env.scale
        constraints = bound_constraints(env.space, centre, np.diag(unit), 1.0)
        step = constrained_step(gradient, curvature, 1.0, constraints, origin)
        fall = -float(step @ (gradient + curvature @ step / 2))
        distances = np.linalg.norm(points, axis=1)
        useless = norm(step) < 0.1 or fall <= 0
        if distances.max() > STRAY * (1 if useless else 2) and (repair or useless):
            # Replace the farthest member by the point where its Lagrange polynomial is largest.
            stray = int(distances.argmax())
            slope, bend = interpolation.through(np.eye(len(points))[stray])
            tries = [
                constrained_step(way * slope, way * bend, 1.0, constraints, origin)
                for way in (1, -1)
            ]
            step = max(tries, key=lambda s: abs(interpolation.lagrange(s)[stray]))
            del self.members[stray]
        elif useless:
            self.radius *= 0.1
        else:
            self.predicted, self.length = fall, norm(step)
        return np.asarray(centre + unit * step)

    def _admit(self, env: Environment, row: int) -> None:
        n = env.dimension
        if row in self.members or env.history.values[row] == np.inf:
            return
        if len(self.members) < ((n + 1) * (n + 2) // 2 if n <= FULL_QUADRATIC_UP_TO else 2 * n + 1):
            self.members.append(row)
            return
        points = self._local(env, self.members)
        worth = np.abs(Interpolation(points).lagrange(self._local(env, [row])[0]))
        worth *= np.maximum(np.linalg.norm(points, axis=1), 1) ** 4
        self.members[int(np.where(np.equal(self.members, self.centre), -1, worth).argmax())] = row

    def _local(self, env: Environment, rows: list[int]) -> Array:
        points = env.history.points
        return np.asarray((points[rows] - points[self.centre]) / (self.radius * env.scale))
