"""A fresh, well-spread sample around the best point."""

from dataclasses import dataclass

from nextprobe.core.types import Array
from nextprobe.solvers.numeric.environment import Environment
from nextprobe.solvers.numeric.methods.base import Reason, SearchArguments, Staged, Stop
from nextprobe.solvers.numeric.sampling import local_radius, spread_points


@dataclass(frozen=True, kw_only=True)
class RebuildArguments(SearchArguments):
    """Sample 2n points at `radius` from the best point, each far from all that are known."""


@dataclass
class Rebuild(Staged):
    """One sample; a call after that begins another."""

    radius: float = 0.0
    planned: bool = False

    def configure(self, env: Environment, arguments: SearchArguments) -> None:
        self.radius = arguments.radius or self.radius or local_radius(env)
        if arguments.radius or not self.queue:
            self.queue, self.planned = [], False

    def plan(self, env: Environment, rows: list[int], count: int) -> list[Array]:
        if self.planned:
            raise Stop(Reason.DONE)
        self.planned = True
        return spread_points(env, env.incumbent, self.radius, 2 * env.dimension)
