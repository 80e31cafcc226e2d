"""Established solvers to compare with. Each has its stopping tolerances at their tightest.

A baseline is `solve(fun, x0, budget, bounds=None)` and returns its answer. Finite-difference BFGS
has no limit on evaluations, so the caller's `fun` has to stop it.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import nlopt
import numpy as np
from scipy.optimize import Bounds, minimize

from nextprobe.core.types import Array

Objective = Callable[[Array], float]

FIRST_STEP = 1.0
LAST_STEP = 1e-12
# Powell's codes need finite values; as in PRIMA, a failure reads as this very bad one.
BARRIER = 1e30


@dataclass(frozen=True)
class Baseline:
    """A solver, what a report should say it is, and whether it can keep within bounds."""

    solve: Callable[..., Array]
    about: str
    honours_bounds: bool


def cobyqa(fun: Objective, x0: Array, budget: int, bounds: Bounds | None = None) -> Array:
    """SciPy's COBYQA."""
    return _scipy("COBYQA", fun, x0, bounds, maxfev=budget, final_tr_radius=LAST_STEP)


def powell(fun: Objective, x0: Array, budget: int, bounds: Bounds | None = None) -> Array:
    """SciPy's conjugate directions. Its xtol sets the line searches' accuracy, and is left be."""
    return _scipy("Powell", fun, x0, bounds, maxfev=budget, ftol=0)


def nelder_mead(fun: Objective, x0: Array, budget: int, bounds: Bounds | None = None) -> Array:
    """SciPy's Nelder-Mead."""
    return _scipy("Nelder-Mead", fun, x0, bounds, maxfev=budget, xatol=0, fatol=0)


def bfgs(fun: Objective, x0: Array, budget: int) -> Array:
    """SciPy's BFGS on forward differences."""
    return _scipy("BFGS", fun, x0, None, maxiter=budget, gtol=0)


def newuoa(fun: Objective, x0: Array, budget: int) -> Array:
    """NLopt's NEWUOA. It needs two variables, so BOBYQA stands in for one."""
    return _nlopt(nlopt.LN_NEWUOA if x0.size > 1 else nlopt.LN_BOBYQA, fun, x0, budget, None)


def bobyqa(fun: Objective, x0: Array, budget: int, bounds: Bounds | None = None) -> Array:
    """NLopt's BOBYQA."""
    return _nlopt(nlopt.LN_BOBYQA, fun, x0, budget, bounds)


def bds(fun: Objective, x0: Array, budget: int, bounds: Bounds | None = None) -> Array:
    """Blockwise direct search: each coordinate in turn is polled both ways with a step of its own.

    A success doubles the step and makes its direction the first to try; two failures halve it.
    """
    x, best, spent = x0.copy(), _or_inf(fun(x0)), 1
    steps = np.full(x0.size, FIRST_STEP)
    while np.abs(steps).max() > LAST_STEP:
        for i in range(x.size):
            polls, steps[i] = (steps[i], -steps[i]), steps[i] / 2
            for step in polls:
                if spent >= budget:
                    return x
                trial = x.copy()
                trial[i] += step
                trial = _inside(trial, bounds)
                if trial[i] == x[i]:
                    continue
                value, spent = _or_inf(fun(trial)), spent + 1
                if value < best:
                    x, best, steps[i] = trial, value, 2 * step
                    break
    return x


def _scipy(method: str, fun: Objective, x0: Array, bounds: Bounds | None, **options: Any) -> Array:
    result = minimize(
        lambda x: fun(_inside(x, bounds)), x0, method=method, bounds=bounds, options=options
    )
    return _inside(result.x, bounds)


def _nlopt(algorithm: int, fun: Objective, x0: Array, budget: int, bounds: Bounds | None) -> Array:
    best_value, best_point = math.inf, x0
    raised: list[BaseException] = []  # NLopt may call again after one, so none passes through it.

    def finite(x: Array, _gradient: Array) -> float:
        nonlocal best_value, best_point
        if raised or not np.isfinite(x).all():
            solver.force_stop()
            return BARRIER
        point, value = _inside(x.copy(), bounds), math.inf
        try:
            value = _or_inf(fun(point))
        except BaseException as error:
            raised.append(error)
            solver.force_stop()
        if value < best_value:
            best_value, best_point = value, point
        return value if math.isfinite(value) else math.copysign(BARRIER, value)

    solver = nlopt.opt(algorithm, x0.size)
    solver.set_min_objective(finite)
    solver.set_maxeval(budget)
    solver.set_xtol_abs(LAST_STEP)
    steps = np.full(x0.size, FIRST_STEP)
    if bounds is not None:
        solver.set_lower_bounds(bounds.lb)
        solver.set_upper_bounds(bounds.ub)
        # BOBYQA needs room for two first steps between each pair of bounds.
        width = bounds.ub - bounds.lb
        steps = np.where(width > 0, np.minimum(steps, width / 4), steps)
    solver.set_initial_step(steps)
    with suppress(nlopt.RoundoffLimited, nlopt.ForcedStop):
        solver.optimize(x0)
    if raised:
        raise raised[0]
    return best_point


def _inside(x: Array, bounds: Bounds | None) -> Array:
    """The nearest point within bounds; rounding in a line search can step just over one."""
    return x if bounds is None else np.clip(x, bounds.lb, bounds.ub)


def _or_inf(value: float) -> float:
    return math.inf if math.isnan(value) else value


BASELINES = {
    "bds": Baseline(bds, "Blockwise direct search, nextprobe's implementation", True),
    "bfgs": Baseline(bfgs, "SciPy's BFGS on forward differences", False),
    "bobyqa": Baseline(bobyqa, "NLopt's BOBYQA", True),
    "cobyqa": Baseline(cobyqa, "SciPy's COBYQA", True),
    "nelder_mead": Baseline(nelder_mead, "SciPy's Nelder-Mead", True),
    "newuoa": Baseline(newuoa, "NLopt's NEWUOA; NLopt's BOBYQA for one variable", False),
    "powell": Baseline(powell, "SciPy's Powell (conjugate directions)", True),
}
