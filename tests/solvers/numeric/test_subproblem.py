import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize

from nextprobe.solvers.numeric.constraints import bound_constraints
from nextprobe.solvers.numeric.space import make_space
from nextprobe.solvers.numeric.subproblem import HalfSpaces, ball_step, constrained_step

seeds, sizes = st.integers(0, 10**6), st.integers(1, 6)


def quadratic(seed, n):
    rng = np.random.default_rng(seed)
    half = rng.standard_normal((n, n))
    return rng, rng.standard_normal(n) * 10.0 ** rng.integers(-8, 3), half + half.T


@given(seeds, sizes)
def test_no_point_of_the_ball_is_lower_than_the_step(seed, n):
    rng, g, h = quadratic(seed, n)
    step = ball_step(g, h, 2.0)
    others = rng.standard_normal((500, n))
    others *= 2 * rng.random((500, 1)) ** 0.1 / np.linalg.norm(others, axis=1, keepdims=True)
    lowest = (others @ g + ((others @ h) * others).sum(axis=1) / 2).min()
    assert np.linalg.norm(step) <= 2.003
    assert step @ g + step @ h @ step / 2 <= lowest + 0.02 * abs(lowest)


def test_the_hard_case_reaches_the_boundary():
    step = ball_step(np.array([0.0, 0.5]), np.diag([-1.0, 1.0]), 1.0)
    assert np.abs(step) == pytest.approx([np.sqrt(15) / 4, 0.25])


def test_a_flat_model_gives_no_step():
    assert not ball_step(np.zeros(3), np.zeros((3, 3)), 1.0).any()


@given(seeds, sizes)
def test_a_constrained_step_is_feasible_and_goes_downhill(seed, n):
    rng, g, h = quadratic(seed, n)
    h = h @ h
    normals = np.linalg.qr(rng.standard_normal((n, n)))[0]
    constraints = HalfSpaces(normals, rng.random(n) * rng.integers(0, 2, n))
    step = constrained_step(g, h, 1.0, constraints, np.zeros(n))
    assert (normals @ step <= constraints.limits + 1e-9).all()
    assert np.linalg.norm(step) <= 1.002
    assert step @ g + step @ h @ step / 2 <= 1e-15


def test_a_step_slides_along_a_bound_to_the_constrained_minimum():
    g, h = np.array([-1.0, -0.2]), np.array([[2.0, 0.5], [0.5, 1.0]])
    constraints = bound_constraints(
        make_space([0, 0], [(None, 0.1), (None, None)]), np.zeros(2), np.eye(2), 8
    )
    best = minimize(lambda s: s @ g + s @ h @ s / 2, [0, 0], bounds=[(None, 0.1), (None, None)]).x
    assert constrained_step(g, h, 1.0, constraints, np.zeros(2)) == pytest.approx(best, abs=1e-5)
