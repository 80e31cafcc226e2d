"""Which points to try: find the numbers that matter, and hand those to the numerical solver.

Each routine yields points, and goes on once they have been measured. Whoever drives it may stop at
any time. A point that is known is never yielded, so going through it again resumes it.
"""

import math
import random
from collections.abc import Generator, Iterator
from typing import NamedTuple

import numpy as np

from nextprobe.solvers.optimizer import Optimizer
from nextprobe.solvers.text.constants.axes import STEP, Axis
from nextprobe.solvers.text.constants.template import Point
from nextprobe.solvers.text.noise import Noise

Steps = Iterator[list[Point]]
GOLDEN = (math.sqrt(5) - 1) / 2
FAR = 3.0  # Steps by which a number that seems to change nothing is tried again.
FAR_IN_NOISE = 9.0  # And then by these, since noise hides a weak effect.
CLEAR = 3.0  # An effect of so many times the noise's tolerance stands out.
RANDOM_POINTS = 12  # If no number changes anything by itself.
LEAST_GAIN = 1e-3  # Of the descent's fall so far.
MOST_IDLE_DESCENTS = 4
# These count points for each number, plus one.
SURVEYED, SURVEY_SHARE = 2, 0.2  # Spread over the marked ranges, but no more than a share of all.
PATIENCE = 5  # Without a gain, they end the first descent.
SAMPLE_PATIENCE = 2  # The same for every descent on a sample of examples.


class Measured(NamedTuple):
    """`loss` is NaN for a failure. `scores` are by example, with None for a failure."""

    loss: float
    scores: tuple[float | None, ...]


class Exploration:
    """`start` is known when `steps` begins. `width` points may be measured side by side. If the
    examples are a sample, a gain within its own standard error is not worth pursuing."""

    def __init__(
        self,
        axes: list[Axis],
        start: Point,
        *,
        noise: Noise,
        seed: int,
        width: int,
        is_sample: bool,
    ) -> None:
        self.known: dict[Point, Measured] = {}
        self.live: list[int] = []
        self.descents = 0
        self._axes, self._start = list(axes), start
        self._noise, self._seed, self._width = noise, seed, width
        self._is_sample = is_sample
        self._inert: list[int] = []
        self._signs_tried: set[int] = set()

    @property
    def best(self) -> Point:
        """Of equals, the first that leaves the idle numbers as they were. Under noise, any other
        is ahead by luck."""
        points = [self._start, *self.known]
        if self._noise and self._inert:
            points = [point for point in points if point == self._tidied(point)]
        least = min(map(self._loss, points))
        equals = [point for point in points if self._loss(point) == least]
        return min(equals, key=lambda point: point != self._tidied(point))

    def steps(self, allowance: int) -> Steps:
        """Ends if no number matters, or when several searches in a row find no new point."""
        for k, axis in enumerate(self._axes):
            if axis.is_log and min(self._start[k], self.best[k]) <= 0:  # It has crossed before.
                self._axes[k] = axis.signed()
        yield from self._screen()
        losses = [self._loss(point) for point in self.known if self._works(point)] or [0]
        if np.ptp(losses) < CLEAR * self._noise.tolerance:  # Noise hides which numbers matter.
            self.live, self._inert = list(range(len(self._axes))), []
        if not self.live:
            yield from self._sample_randomly()
        idle = 0
        while self.live and idle < MOST_IDLE_DESCENTS:
            yield from self._measure(self._tidied(self.best))
            before, best = len(self.known), self.best
            yield from self._survey(allowance)
            yield from self._descend(self.live, allowance)
            if whole := [k for k in self.live if self._axes[k].is_whole]:
                yield from self._descend([k for k in self.live if k not in whole], allowance)
                yield from self._step_whole(whole)
            if self.best != best:  # Elsewhere, other numbers may matter.
                yield from self._screen_again(self.best)
            self.descents += 1
            idle = 0 if len(self.known) > before else idle + 1

    def _screen(self) -> Steps:
        """Step along one axis after another. After one that changes nothing, try twice as many at
        once; if those change something, halve them. The solver then starts from these points."""
        base, untried, size = self._start, list(range(len(self._axes))), 1
        halves: list[list[int]] = []
        while untried or halves:
            groups = [halves.pop() for _ in range(min(self._width, len(halves)))]
            while untried and len(groups) < self._width:
                groups.append(untried[:size])
                del untried[:size]
            points = [self._moved(base, group, 1) for group in groups]
            yield from self._measure(*points)
            for group, point in zip(groups, points, strict=True):
                is_inert = self._are_alike(point, base)
                size = 2 * size if is_inert else 1
                if is_inert:
                    self._inert += group
                elif len(group) > 1:
                    halves += [group[len(group) // 2 :], group[: len(group) // 2]]
                elif self._works(point) or (yield from self._can_move(base, group)):
                    self.live += group
        yield from self._screen_again(base)

    def _can_move(self, base: Point, group: list[int]) -> Generator[list[Point], None, bool]:
        """After a failure. A number that fails whichever way it moves is dropped."""
        for steps in (-1, 0.1):
            if (point := self._moved(base, group, steps)) != base:
                yield from self._measure(point)
                if self._works(point):
                    return True
        return not self._works(base)

    def _screen_again(self, base: Point) -> Steps:
        """A threshold may need a long step to show. Those that still change nothing stay out."""
        for steps in (-FAR, FAR, -FAR_IN_NOISE, FAR_IN_NOISE) if self._noise else (-FAR, FAR):
            groups = [self._inert.copy()] if self._inert else []
            while groups:
                group = groups.pop()
                yield from self._measure(point := self._moved(base, group, steps, turns=False))
                if self._are_alike(point, base):
                    continue
                if len(group) > 1:
                    groups += [group[len(group) // 2 :], group[: len(group) // 2]]
                elif self._works(point):
                    self._inert.remove(group[0])
                    self.live += group

    def _survey(self, allowance: int) -> Steps:
        """Spread some points over the marked ranges. Once a descent has stalled, also around the
        numbers that have none, and further each time."""
        base, reach = self.best, FAR * min(1 + self.descents / 2, 3)
        free = [k for k in self.live if self.descents or self._axes[k].has_range]
        count = min(SURVEYED * (len(free) + 1), int(SURVEY_SHARE * allowance))
        rng, columns = np.random.default_rng([self._seed % 2**32, self.descents]), []
        for k in free:
            axis = self._axes[k]
            low, high = axis.coordinate(base[k]) + np.array([-reach, reach])
            if axis.has_range:
                low, high = axis.coordinate(axis.low), axis.coordinate(axis.high)
            # A Latin hypercube: each axis is visited once in each of so many strips.
            strips = rng.permutation(count) + rng.random(count)
            columns.append(low + (high - low) * strips / max(count, 1))
        points = [self._placed(base, free, list(x)) for x in zip(*columns, strict=True)]
        for first in range(0, len(points), self._width):
            yield from self._measure(*points[first : first + self._width])

    def _sample_randomly(self) -> Steps:
        """The start may lie on a plateau that no single number leads off."""
        rng = random.Random(self._seed)
        for _ in range(RANDOM_POINTS if self._inert else 0):
            point = list(self._start)
            for k in self._inert:
                axis = self._axes[k]
                ends = map(axis.coordinate, (axis.low, axis.high))
                anywhere = rng.uniform(*ends) if axis.has_range else rng.gauss(0, FAR)
                point[k] = axis.value(anywhere)
            yield from self._measure(drawn := tuple(point))
            if self._works(drawn) and not self._are_alike(drawn, self._start):
                self.live, self._inert = self._inert, []
                return

    def _descend(self, free: list[int], allowance: int) -> Steps:
        """Run the solver on these axes from the best point, with all that is known of them."""
        if not free:
            return
        base, axes = self.best, [self._axes[k] for k in free]
        whole = [k for k in self.live if self._axes[k].is_whole]
        is_relaxed = any(axis.is_whole for axis in axes)
        solver = self._solver(base, free, allowance)
        milestone, fall, waited, settled = base, 0.0, 0, 0
        turns = SAMPLE_PATIENCE if self._is_sample else PATIENCE * (1 + self.descents)
        patience = turns * (len(free) + 1)
        while not solver.done and waited < patience and len(asked := solver.ask(self._width)):
            points = [self._placed(base, free, x) for x in asked]
            yield from self._measure(*points)
            solver.tell(asked, [self.known[point].loss for point in points])
            best, waited = self.best, waited + len(points)
            gain = self._loss(milestone) - self._loss(best)
            if gain > max(LEAST_GAIN * fall, self._error(milestone, best)):
                milestone, fall, waited = best, fall + (gain if gain < math.inf else 0), 0
            # Once its steps are too short to change an integer, they only confuse it.
            is_still = all(point[k] == best[k] for point in points for k in whole)
            settled = settled + len(points) if is_still else 0
            if is_relaxed and settled > len(whole) + 1:
                return
            if not is_relaxed and whole and waited > len(free) + 2:
                return
            if (yield from self._free_signs(best, free)):
                return

    def _are_alike(self, one: Point, other: Point) -> bool:
        """Whether noise explains the differences on each example, and their sum."""
        pairs = zip(self.known[one].scores, self.known[other].scores, strict=True)
        gaps = [math.inf if a is None or b is None else a - b for a, b in pairs if a != b]
        overall = sum(gaps) / math.sqrt(len(self.known[one].scores))
        return all(abs(gap) <= self._noise.tolerance for gap in (*gaps, overall))

    def _error(self, one: Point, other: Point) -> float:
        """The standard error of the difference in loss."""
        pairs = zip(self.known[one].scores, self.known[other].scores, strict=True)
        gaps = [a - b for a, b in pairs if a is not None and b is not None]
        if not self._is_sample or len(gaps) < 2:
            return 0.0
        return float(np.std(gaps, ddof=1)) / math.sqrt(len(gaps))

    def _solver(self, base: Point, free: list[int], allowance: int) -> Optimizer:
        axes, held = [self._axes[k] for k in free], [k for k in self.live if k not in free]

        def coordinates(point: Point) -> list[float]:
            return [axis.coordinate(point[k]) for axis, k in zip(axes, free, strict=True)]

        usable = [
            point
            for point in self.known
            if all(point[k] == base[k] for k in held)
            and all(a.low <= point[k] <= a.high for a, k in zip(axes, free, strict=True))
        ]
        # Of points that differ only in numbers that are left out, the best stands for all.
        losses = {
            tuple(coordinates(p)): self.known[p].loss
            for p in sorted(usable, key=self._loss, reverse=True)
        }
        return Optimizer(
            coordinates(base),
            [(axis.coordinate(axis.low), axis.coordinate(axis.high)) for axis in axes],
            budget=max(allowance, 10 * len(free)),
            seed=[self._seed % 2**32, self.descents],
            scale=np.full(len(free), 1.0 + self.descents % 3),
            noisy=bool(self._noise),
            history=(list(losses), list(losses.values())),
        )

    def _step_whole(self, whole: list[int]) -> Steps:
        """Each integer up and down by one, for as long as that helps."""
        for k in whole:
            for step in (1, -1):
                while True:
                    base = self.best
                    value = min(max(base[k] + step, self._axes[k].low), self._axes[k].high)
                    yield from self._measure(point := (*base[:k], value, *base[k + 1 :]))
                    if not self._loss(point) < self._loss(base):
                        break

    def _free_signs(self, best: Point, free: list[int]) -> Generator[list[Point], None, bool]:
        """A coefficient that is best as small as can be may be better still below zero."""
        for k in free:
            if k not in self._signs_tried and (axis := self._axes[k]).may_change_sign(best[k]):
                self._signs_tried.add(k)
                yield from self._measure(
                    least := (*best[:k], axis.value(-math.inf), *best[k + 1 :])
                )
                if self._loss(least) < self._loss(best):
                    beyond = (*best[:k], axis.signed().value(-1.2 / STEP), *best[k + 1 :])
                    yield from self._measure(beyond)
                    if self._works(beyond):
                        self._axes[k] = axis.signed()
                        return True
        return False

    def _measure(self, *points: Point) -> Steps:
        if unknown := [point for point in dict.fromkeys(points) if point not in self.known]:
            yield unknown

    def _moved(self, base: Point, group: list[int], steps: float, turns: bool = True) -> Point:
        """At the end of its range, an axis `turns` back. Those that move together go unequal
        ways, lest their effects cancel."""
        point = list(base)
        for place, k in enumerate(group):
            axis, length = self._axes[k], steps * (1 + place * GOLDEN % 1)
            point[k] = axis.value(axis.coordinate(base[k]) + length)
            if turns and point[k] == base[k]:
                point[k] = axis.value(axis.coordinate(base[k]) - length)
        return tuple(point)

    def _tidied(self, point: Point) -> Point:
        """Idle numbers that were moved along with others are put back."""
        return tuple(self._start[k] if k in self._inert else x for k, x in enumerate(point))

    def _placed(self, base: Point, free: list[int], coordinates: list[float]) -> Point:
        point = list(base)
        for k, coordinate in zip(free, coordinates, strict=True):
            point[k] = self._axes[k].value(float(coordinate))
        return tuple(point)

    def _works(self, point: Point) -> bool:
        return not math.isnan(self.known[point].loss)

    def _loss(self, point: Point) -> float:
        return self.known[point].loss if self._works(point) else math.inf
