"""The Taylor-model trust region as an ask/tell method."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nextprobe.core.types import Array
from nextprobe.solvers.numeric.environment import Environment
from nextprobe.solvers.numeric.methods.base import Method, Probe, Reason, SearchArguments, Stop
from nextprobe.solvers.numeric.sampling import spread_points
from nextprobe.solvers.numeric.subproblem import norm
from nextprobe.solvers.numeric.taylor.fitting import Fitter
from nextprobe.solvers.numeric.taylor.model import Model
from nextprobe.solvers.numeric.taylor.noise import Noise, suspected_deviation
from nextprobe.solvers.numeric.taylor.opening import AxisProbe, Opening
from nextprobe.solvers.numeric.taylor.proposals import Proposals
from nextprobe.solvers.numeric.taylor.restarts import Restarts
from nextprobe.solvers.numeric.taylor.step import Forecast

SHORT_STEP = 1e-3
FOREIGN_DISTANCE = 10.0
ROUNDING = 1e-12


@dataclass(frozen=True, kw_only=True)
class TaylorArguments(SearchArguments):
    """A trust region on a Bayesian Taylor model of all nearby evaluations. The first choice."""

    restart: bool = False
    """Leave the present minimum: scout around the best point, and descend from the best scout."""
    smooth: bool = False
    """Treat the roughness of a deterministic function as noise, and look through it."""


@dataclass
class Repeat:
    """A second evaluation of a row, and the size of the noise that was suspected."""

    row: int
    suspected: float


@dataclass
class Taylor(Method):
    """A descent is scouting (after a restart), an opening, and then model steps."""

    fitter: Fitter | None = None
    opening: Opening | None = None
    restarts: Restarts = field(default_factory=Restarts)
    scouting: bool = False
    scouts: int = 0  # Still to hand out.
    seen: int = 0  # Rows from here on have not been considered as the centre.
    stepped_at: int = -1  # The history's length at the last step.
    outcomes: list[list[Any]] = field(default_factory=list)  # Pairs of a row and its forecast.
    disappointed: bool = False
    longest: float = math.inf
    repaired: bool = False
    repeating: bool = False

    def configure(self, env: Environment, arguments: TaylorArguments) -> None:
        if self.fitter is None:
            self._begin(env, arguments.radius)
        assert self.fitter
        if arguments.restart:
            radius = self.restarts.next_radius(env, self.fitter.region.centre)
            noise = self.fitter.noise
            cond = np.linalg.cond(self.fitter.region.shape)
            self.fitter = Fitter.around(env, env.history.best, arguments.radius or radius, noise)
            self.opening, self.scouts = Opening.of(env.dimension, False), env.dimension + 1
            self.seen, self.outcomes, self.disappointed = len(env.history), [], False
            self.scouting = True
            if env.settings.home and self.restarts.count == int(env.settings.home) and (cond > 10**(10*(env.settings.home % 1))):
                row = env.history.find(env.space.start) or 0
                self.fitter = Fitter.around(env, row, 0.05, noise)
                self.scouting, self.scouts = False, 0
        elif arguments.radius:
            self.fitter.region.radius = arguments.radius
        if arguments.smooth and not self.fitter.noise:
            sample = self.fitter.sample(env)
            self.fitter.noise = Noise.from_deviation(sample.spread or 1e-300, sample.level)

    def ask(self, env: Environment, count: int) -> list[Probe]:
        assert self.fitter
        region, history = self.fitter.region, env.history
        if self.scouting and (self.scouts or self.seen == len(history)):
            self.scouts = max(self.scouts - count, 0)
            distance = env.settings.scout_distance * region.radius
            return [Probe(x) for x in spread_points(env, env.incumbent, distance, count)]
        self._catch_up(env)
        region = self.fitter.region
        if self.opening:
            if env.settings.boom and self.opening.moves and self.opening.moves[-1][2] == len(history)-1:
                _, base, row = self.opening.moves[-1]
                v, b = history.values[row], abs(history.values[base])
                if b < v < np.inf and v > env.settings.boom * b > 0 and region.radius > 0.01:
                    region.radius *= 0.3
            probes = self.opening.ask(env, region.centre, region.radius, count)
            if probes or (self.opening.waiting and self.stepped_at == len(history)):
                self.stepped_at = len(history)
                return probes
            self.opening = self.opening if self.opening.waiting else None
        if history.values[region.centre] == math.inf:
            raise Stop(Reason.FAILURES)
        sample = self.fitter.sample(env)
        if not len(sample.rows):
            region.radius *= 0.3
            if region.radius < ROUNDING:
                raise Stop(Reason.FAILURES)
            return self._around(env, count)
        if not sample.spread:
            raise Stop(Reason.PLATEAU)
        return self._propose(env, self.fitter.fit(env, sample), count)

    def tell(self, env: Environment, row: int, memo: Any) -> None:
        assert self.fitter
        if isinstance(memo, Forecast):
            self.outcomes.append([row, memo])
        elif isinstance(memo, AxisProbe) and self.opening:
            self.opening.tell(env, row, memo)
        elif isinstance(memo, Repeat):
            self.repeating = False
            first, second = (float(env.history.values[k]) for k in (memo.row, row))
            deviation = abs(first - second) / math.sqrt(2)
            if deviation < math.inf and env.noisy:
                self.fitter.noise = Noise.from_deviation(deviation or memo.suspected, first)
            elif deviation < math.inf:
                env.noisy = False

    def _begin(self, env: Environment, radius: float | None) -> None:
        """Start at the best point, and without an opening if there are enough points near it."""
        history, n = env.history, env.dimension
        self.fitter = Fitter.around(env, history.best, radius or 1.0, None)
        self.opening, self.seen = Opening.of(n, rescale=len(history) <= 1), len(history)
        if len(history) > n and history.least < math.inf:
            distances = self.fitter.sample(env).distances
            if len(distances) > n and distances[n] < 3:
                radius = radius or float(distances[n])
                self.fitter, self.opening = Fitter.around(env, history.best, radius, None), None

    def _around(self, env: Environment, count: int) -> list[Probe]:
        assert self.fitter
        region = self.fitter.region
        centre = env.history.points[region.centre]
        return [Probe(x) for x in spread_points(env, centre, region.radius, count)]

    def _catch_up(self, env: Environment) -> None:
        """Resize the region by the last steps' outcome, and move it to a better new point."""
        assert self.fitter
        region, values = self.fitter.region, env.history.values
        own = [row for row, _ in self.outcomes]
        if self.outcomes:
            better = [pair for pair in self.outcomes if values[pair[0]] < pair[1].level]
            row, forecast = (
                min(better, key=lambda pair: values[pair[0]])
                if better
                else min(self.outcomes, key=lambda pair: pair[1].length)
            )
            region.radius, self.disappointed = forecast.judge(float(values[row]), env.settings)
            if env.settings.reach:
                self.longest = max(1, env.settings.reach * forecast.length * forecast.radius / region.radius) if self.disappointed else math.inf
            self.outcomes = []
        scouted, first = self.scouting, self.seen
        self.scouting, self.seen = False, len(values)
        if first == len(values):
            return
        row = first + int(values[first:].argmin())
        noise = self.fitter.noise
        margin = 2 * noise.deviation(float(values[row])) if noise else 0.0
        if scouted:
            region.centre = row
        elif values[row] + margin < values[region.centre]:
            distance = norm(region.to_local(env, env.history.points[row]))
            if distance > FOREIGN_DISTANCE and row not in own and not self.opening:
                moved = (env.history.points[row] - env.history.points[region.centre]) / env.scale
                self.fitter = Fitter.around(env, row, norm(moved) / 2, noise)
            self.fitter.region.centre = row

    def _propose(self, env: Environment, model: Model, count: int) -> list[Probe]:
        assert self.fitter
        settings, region, n = env.settings, self.fitter.region, env.dimension
        proposals = Proposals(env, region, model, min(settings.longest_step, self.longest))
        step = proposals.step
        if self.stepped_at == len(env.history) and env.pending:
            return proposals.fill([], count)
        self.stepped_at = len(env.history)

        if suspected := self._suspect_noise(env, model):
            self.repeating, self.disappointed = True, False
            repeat = Probe(env.history.points[region.centre].copy(), Repeat(region.centre, suspected), True)
            return proposals.fill([repeat], count)
        if model.noise:
            env.noise_deviation = model.noise * model.sample.spread
        self.restarts.check(env, region, model, step)

        if step.gain < settings.noise_floor * model.noise:
            self.restarts.lost += 1
            if self.restarts.lost % settings.survey_period and env.remaining > count:
                probes = proposals.survey(count)
                length = norm(region.to_local(env, probes[0].point))
                region.radius *= max(length, 0.1) ** 0.3
                return probes
        else:
            self.restarts.lost = 0

        short = step.length < SHORT_STEP and not model.noise
        repair = short or (self.disappointed and proposals.gradient_is_doubtful())
        self.repaired = not step.length or (repair and not self.repaired)
        if self.repaired and count == 1:
            probe = proposals.geometry(0.1 if short else 1.0, everywhere=short)
            region.radius *= 0.1 if short else 1
            return [probe]
        probes = proposals.fill([proposals.probe(step)] if step.length else [], count)
        if short and count > 1:
            region.radius *= 0.1
        if len(model.sample.rows) + 1 >= settings.shape_after * n:
            self.fitter.reshape(env, *proposals.free_derivatives())
        return probes

    def _suspect_noise(self, env: Environment, model: Model) -> float:
        """The size of the noise, if it is time to spend an evaluation on measuring it."""
        assert self.fitter
        if self.fitter.noise or self.repeating or env.noisy is False:
            return 0.0
        if env.noisy:
            return 0.01 * model.sample.spread
        if self.disappointed and len(model.sample.rows) >= 2 * env.dimension + 2:
            return suspected_deviation(model, env.settings.noise_evidence)
        return 0.0
