"""A model at the best point, for tools that need one now and must disturb nobody's state."""

import copy
import math
from typing import NamedTuple

from nextprobe.solvers.numeric.environment import Environment
from nextprobe.solvers.numeric.methods.base import Reason, Stop
from nextprobe.solvers.numeric.sampling import local_radius
from nextprobe.solvers.numeric.taylor.fitting import Fitter
from nextprobe.solvers.numeric.taylor.model import Model
from nextprobe.solvers.numeric.taylor.noise import Noise, centre_deviation

WARM_UP_FITS = 8


class Estimate(NamedTuple):
    """A row's true value, as far as it can be told, and the standard error of that."""

    row: int
    value: float
    error: float


def local_model(env: Environment, radius: float | None = None) -> tuple[Fitter, Model]:
    """The Taylor method's model if it is at the best point, else a new one. Raises Stop if the
    history cannot carry one."""
    history, taylor = env.history, env.methods.get("taylor")
    if history.least == math.inf:
        raise Stop(Reason.FAILURES)
    fitter: Fitter | None = copy.deepcopy(taylor.fitter) if taylor else None
    noise = fitter.noise if fitter else None
    margin = 5 * noise.deviation(history.least) if noise else 0.0
    fits = 2
    if not fitter or history.values[fitter.region.centre] > history.least + margin:
        fitter, fits = Fitter.around(env, history.best, local_radius(env), noise), WARM_UP_FITS
    fitter.region.radius = radius or fitter.region.radius
    for _ in range(fits):
        sample = fitter.sample(env)
        if not sample.spread:
            raise Stop(Reason.PLATEAU if len(sample.rows) else Reason.FAILURES)
        if env.noisy and not fitter.noise:
            fitter.noise = Noise.from_deviation(env.noise_deviation or sample.spread, sample.level)
        model = fitter.fit(env, sample)
    return fitter, model


def best_estimate(env: Environment) -> Estimate:
    """The incumbent; under noise, the point whose true value is estimated to be lowest."""
    history = env.history
    if not env.noisy:
        return Estimate(history.best, history.least, 0.0)
    try:
        fitter, model = local_model(env)
    except (Stop, ArithmeticError, ValueError):
        return Estimate(history.best, history.least, env.noise_deviation or math.nan)
    sample = model.sample
    value = sample.level + sample.spread * model.correction
    return Estimate(fitter.region.centre, value, sample.spread * centre_deviation(model))
