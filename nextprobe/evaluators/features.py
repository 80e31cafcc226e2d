"""A problem as a solver meets it: from a perturbed start, rotated, noisy, or failing at random."""

import math
import zlib
from collections.abc import Collection

import numpy as np
import optiprofiler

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


class Instance:
    """One problem under one seed. All arms get equal instances, down to the k-th draw of noise."""

    def __init__(self, problem: Problem, features: Collection[str], seed: int) -> None:
        self.bounds = problem.bounds
        self._fun, self._features = problem.fun, features
        start, self.rotation = _draw(self._project(problem.x0), features, seed)
        self.x0 = self._project(start)
        self._noise, self._failures = _streams(problem.name, seed)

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
        value = clean
        if "noisy" in self._features:
            # Mixed noise: absolute below 1, relative above.
            error = NOISE * max(1.0, abs(clean)) * self._noise.standard_normal()
            value += error if math.isfinite(clean) else 0.0
        if "random_nan" in self._features and self._failures.random() < NAN_RATE:
            value = math.nan
        return value

    def _project(self, x: Array) -> Array:
        return x if self.bounds is None else np.clip(x, self.bounds.lb, self.bounds.ub)


def observations(clean: Array, name: str, features: Collection[str], seed: int) -> Array:
    """What a fresh instance's `observe` makes of these values, one after another."""
    if not {"noisy", "random_nan"} & set(features):
        return clean
    noise, failures = _streams(name, seed)
    values = clean
    if "noisy" in features:
        error = NOISE * np.maximum(1.0, np.abs(clean)) * noise.standard_normal(clean.size)
        values = clean + np.where(np.isfinite(clean), error, 0.0)
    if "random_nan" in features:
        values = np.where(failures.random(clean.size) < NAN_RATE, math.nan, values)
    return values


def _streams(name: str, seed: int) -> list[np.random.Generator]:
    """Of the noise, and of the failures."""
    return np.random.default_rng([seed, zlib.crc32(name.encode())]).spawn(2)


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
