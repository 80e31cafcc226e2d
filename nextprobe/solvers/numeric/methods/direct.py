"""Direct search: no model, only comparisons, so kinks and jumps do not mislead it."""

from dataclasses import dataclass, field

import numpy as np

from nextprobe.core.types import Array
from nextprobe.solvers.numeric.environment import Environment
from nextprobe.solvers.numeric.methods.base import Local, SearchArguments
from nextprobe.solvers.numeric.sampling import poll_directions


@dataclass(frozen=True, kw_only=True)
class PollArguments(SearchArguments):
    """Poll both ways along a random orthogonal basis, and move at the first success."""


@dataclass
class Poll(Local):
    """A success doubles the radius and is tried again first; a whole failed sweep halves it."""

    untried: list[Array] = field(default_factory=list)

    def plan(self, env: Environment, rows: list[int], count: int) -> list[Array]:
        before = self.centre
        if self.improve(env, rows):
            move = (env.history.points[self.centre] - env.history.points[before]) / env.scale
            self.radius *= 2
            self.untried = [move / np.linalg.norm(move), *poll_directions(env)]
        elif not self.untried:
            self.radius /= 2 if rows else 1
            self.check_radius(env, self.radius)
            self.untried = list(poll_directions(env))
        lines, self.untried = self.untried[:count], self.untried[count:]
        return [env.history.points[self.centre] + self.radius * env.scale * v for v in lines]


@dataclass(frozen=True, kw_only=True)
class CoordinateArguments(SearchArguments):
    """Search along each variable in turn, with a step of its own for each."""


@dataclass
class Coordinate(Local):
    """A success doubles a variable's step; a failure turns it round, and the second halves it."""

    steps: Array = field(default_factory=lambda: np.empty(0))  # In radii, with a sign.
    axis: int = 0
    turned: bool = False

    def plan(self, env: Environment, rows: list[int], count: int) -> list[Array]:
        if not self.steps.size:
            self.steps = np.ones(env.dimension)
        before, both = env.history.points[self.centre], len(rows) == 2
        if self.improve(env, rows):
            way = np.sign(env.history.points[self.centre] - before)[self.axis]
            self._next_axis(2 * way * abs(self.steps[self.axis]))
        elif self.turned or both:
            self._next_axis(-self.steps[self.axis] / 2)
        elif rows:
            self.steps[self.axis], self.turned = -self.steps[self.axis], True
        self.check_radius(env, self.radius * float(np.abs(self.steps).max()))
        move = np.zeros(env.dimension)
        move[self.axis] = self.radius * self.steps[self.axis] * env.scale[self.axis]
        centre = env.history.points[self.centre]
        return [centre + move, centre - move][:count]

    def resize(self, radius: float) -> None:
        self.radius, self.steps = radius, np.sign(self.steps)

    def _next_axis(self, step: float) -> None:
        # A step far below the others could not recover when its variable matters again.
        self.steps[self.axis] = np.copysign(max(abs(step), 1e-6 * np.abs(self.steps).max()), step)
        self.axis, self.turned = (self.axis + 1) % len(self.steps), False
