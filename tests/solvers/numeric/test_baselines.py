import math
from contextlib import suppress

import numpy as np
import pytest
from scipy.optimize import Bounds, rosen

from nextprobe.solvers.numeric.baselines import BASELINES, bds

BOUNDED = [name for name, baseline in BASELINES.items() if baseline.honours_bounds]


def recorded(fun):
    def wrapper(x):
        wrapper.points.append(np.array(x))
        return float(fun(x))

    wrapper.points = []
    return wrapper


@pytest.mark.parametrize("size", [1, 3])
@pytest.mark.parametrize("name", BASELINES)
def test_solves_a_quadratic_from_the_given_start(name, size):
    fun, x0 = recorded(lambda x: np.sum((x - 0.3) ** 2)), np.full(size, 2.0)
    answer = BASELINES[name].solve(fun, x0, 200 * size)
    np.testing.assert_allclose(answer, 0.3, atol=1e-5)
    np.testing.assert_array_equal(fun.points[0], np.full(size, 2.0))


@pytest.mark.parametrize("name", sorted(set(BASELINES) - {"bfgs"}))
def test_uses_the_whole_budget_and_no_more(name):
    fun = recorded(rosen)
    BASELINES[name].solve(fun, np.array([-1.2, 1.0, 0.5]), 61)
    assert len(fun.points) == 61


@pytest.mark.parametrize("name", BOUNDED)
def test_keeps_within_bounds_that_are_narrow_fixed_or_open(name):
    bounds = Bounds([0.1, 2.0, -np.inf], [0.3, 2.0, 5.0])
    fun = recorded(lambda x: np.sum((x - 1) ** 2))
    answer = BASELINES[name].solve(fun, np.array([0.2, 2.0, 3.0]), 400, bounds=bounds)
    assert all(((bounds.lb <= x) & (x <= bounds.ub)).all() for x in fun.points)
    # Within bounds, SciPy's Powell searches whole lines coarsely and stops at a step uphill.
    np.testing.assert_allclose(answer, [0.3, 2.0, 1.0], atol=1e-2 if name == "powell" else 1e-3)


@pytest.mark.parametrize("failure", [math.nan, math.inf])
@pytest.mark.parametrize("name", ["bds", "bobyqa", "cobyqa", "newuoa"])
def test_carries_on_past_a_failed_evaluation(name, failure):
    def fun(x):
        return failure if x[0] > 2.5 else float(x @ x)

    assert fun(BASELINES[name].solve(fun, np.array([2.0, 2.0]), 100)) < 8


def test_bds_doubles_after_success_and_tries_that_direction_first():
    fun = recorded(lambda x: abs(x[0] + 4))
    bds(fun, np.zeros(1), 7)
    assert [x[0] for x in fun.points] == [0, 1, -1, -3, -7, 1, -5]


@pytest.mark.parametrize("name", ["bobyqa", "newuoa"])
def test_an_exception_at_any_call_comes_through_nlopt_and_ends_it(name):
    for allowed in range(1, 100):
        values = iter(range(allowed))
        fun = recorded(lambda x, values=values: 0 * next(values) + np.sqrt(1 + x @ x))
        with suppress(StopIteration):
            BASELINES[name].solve(fun, np.full(3, 2.0), 400)
        assert len(fun.points) <= allowed + 1
