"""A problem as a solver meets it: perturbed, rotated, noisy or failing at random; on a budget."""

import math
import zlib
from collections.abc import Collection
from typing import Any

import numpy as np
import optiprofiler

from nextprobe.core.ledger import UNNAMED, Ledger, Recorder
from nextprobe.core.reals import real
from nextprobe.core.types import Array
from nextprobe.evaluators.problem import Problem

PERTURBATION = 1e-3
NOISE = 1e-3
NAN_RATE = 0.05

# OptiProfiler's stage for each feature, in the order in which they compose.
STAGES = {
    "perturbed": {"name": "perturbed_x0", "options": {"perturbation_level": PERTURBATION}},
    "rotated": {"name": "linearly_transformed", "options": {"condition_factor": 0}},
    "noisy": {"name": "noisy", "options": {"noise_level": NOISE}},
    "random_nan": {"name": "random_nan", "options": {"nan_rate": NAN_RATE}},
}


def run_seed(seed: int, repetition: int) -> int:
    """The seed that OptiProfiler gives a repetition."""
    return (23333 * seed + 211 * repetition) % 2**32


def as_optiprofiler(features: Collection[str]) -> optiprofiler.Feature:
    """The same features in OptiProfiler's terms."""
    return optiprofiler.Feature([STAGES[name] for name in STAGES if name in features] or "plain")


class Noise:
    """Turns true values into observed ones, with the same draws one by one as all at once."""

    def __init__(self, problem: str, features: Collection[str], seed: int) -> None:
        self._features, streams = features, [seed, zlib.crc32(problem.encode())]
        self._errors, self._failures = np.random.default_rng(streams).spawn(2)

    def __call__(self, clean: Any) -> Any:
        values, size = clean, getattr(clean, "shape", None)
        if "noisy" in self._features:
            # Mixed noise: absolute below 1, relative above.
            spread = NOISE * np.maximum(1.0, np.where(np.isfinite(clean), abs(clean), 0.0))
            values = clean + spread * self._errors.standard_normal(size)
        if "random_nan" in self._features:
            values = np.where(self._failures.random(size) < NAN_RATE, math.nan, values)
        return values


class Instance:
    """One problem under one seed. All arms get equal instances, down to the k-th draw of noise."""

    def __init__(self, problem: Problem, features: Collection[str], seed: int) -> None:
        self.bounds = problem.bounds
        self._fun, self._noise = problem.fun, Noise(problem.name, features, seed)
        start, self.rotation = _draw(self._project(problem.x0), features, seed)
        self.x0 = self._project(start)

    def clean(self, x: Array) -> float:
        """The true value. Outside the bounds it is infinite, and the objective is not called."""
        if not np.isfinite(x).all():
            return math.nan
        if self.bounds is not None and (self._project(x) != x).any():
            return math.inf
        value = self._fun(x.copy() if self.rotation is None else self.rotation @ x)
        return real(value, "The objective's value")

    def observe(self, clean: float) -> float:
        """What the solver is told of a true value; every call draws afresh."""
        return float(self._noise(clean))

    def _project(self, x: Array) -> Array:
        return x if self.bounds is None else np.clip(x, self.bounds.lb, self.bounds.ub)


class Budgeted:
    """Charges every call to a ledger, and hands the solver observed values only. An evaluation's
    `details` are its clean value."""

    def __init__(self, instance: Instance, budget: int, recorder: Recorder[Array] | None) -> None:
        self.instance, self.ledger, self.origin = instance, Ledger(budget, recorder), UNNAMED
        self.clean: list[float] = []

    def evaluate(self, point: Array) -> float:
        """The observed value. A call that raises stays charged, with the value NaN."""
        self.ledger.charge(point, self.origin)
        [evaluation], clean, observed = self.ledger.issue(), math.nan, math.nan
        try:
            observed = self.instance.observe(clean := self.instance.clean(point))
        finally:
            self.clean.append(clean)
            self.ledger.settle([evaluation.finished([observed], details=clean)])
        return observed


def _draw(x0: Array, features: Collection[str], seed: int) -> tuple[Array, Array | None]:
    """Have OptiProfiler draw the start and the rotation, so that they are its own."""
    seen: list[Array] = []

    def spy(x: Array) -> float:
        seen.append(x)
        return 0.0

    featured = optiprofiler.FeaturedProblem(
        optiprofiler.Problem(spy, x0), as_optiprofiler(features), x0.size, seed
    )
    if "rotated" not in features:
        return featured.x0, None
    # The point that reaches the objective for the i-th unit vector is the matrix's i-th column.
    columns = []
    for unit in np.eye(x0.size):
        featured.fun(unit)
        columns.append(seen[-1])
    return featured.x0, np.column_stack(columns)
