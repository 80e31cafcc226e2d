import math

import numpy as np
import optiprofiler
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import Bounds, rosen

from nextprobe.evaluators.features import Instance, run_seed
from nextprobe.evaluators.problem import Problem

START = {"name": "perturbed_x0", "options": {"perturbation_level": 1e-3}}
ROTATE = {"name": "linearly_transformed", "options": {"rotated": True, "condition_factor": 0}}
PROBLEM = Problem("p", rosen, np.array([-1.2, 1.0, 3.0]))
seeds = st.integers(0, 2**32 - 1)


@pytest.mark.parametrize(
    ("features", "stages"),
    [
        ([], "plain"),
        (["perturbed"], [START]),
        (["rotated"], [ROTATE]),
        (["rotated", "perturbed"], [START, ROTATE]),
        (["perturbed", "noisy"], [START, {"name": "noisy"}]),
    ],
)
@given(seed=seeds)
def test_starts_and_rotations_are_optiprofilers(features, stages, seed):
    base = optiprofiler.Problem(rosen, PROBLEM.x0)
    theirs = optiprofiler.FeaturedProblem(base, optiprofiler.Feature(stages), 1, seed)
    ours, x = Instance(PROBLEM, features, seed), np.array([0.3, -2.0, 1.1])
    theirs.fun(x)
    np.testing.assert_array_equal(ours.x0, theirs.x0)
    assert ours.clean(x) == pytest.approx(theirs.fun_hist[0], rel=1e-13)


def test_run_seeds_are_optiprofilers():
    assert [run_seed(2, 3), run_seed(200_000, 0)] == [47299, 371_632_704]


@pytest.mark.parametrize(("clean", "spread"), [(1e-6, 1e-3), (-50.0, 5e-2)])
def test_noise_is_mixed_and_fresh_at_every_call(clean, spread):
    instance = Instance(PROBLEM, ["noisy"], 0)
    errors = np.array([instance.observe(clean) - clean for _ in range(4000)]) / spread
    assert len(set(errors)) == 4000
    assert (errors.mean(), errors.std()) == pytest.approx((0, 1), abs=0.05)


def test_arms_share_their_draws_but_seeds_and_problems_do_not():
    def draws(problem, seed):
        instance = Instance(problem, ["noisy", "random_nan"], seed)
        return np.array([instance.observe(1.0) for _ in range(2000)])

    first = draws(PROBLEM, 0)
    assert np.isnan(first).mean() == pytest.approx(0.05, abs=0.015)
    np.testing.assert_array_equal(first, draws(PROBLEM, 0))
    assert not (first == draws(PROBLEM, 211)).any()
    assert not (first == draws(Problem("q", rosen, PROBLEM.x0), 0)).any()


@given(seeds)
def test_a_perturbed_start_stays_within_bounds(seed):
    bounds = Bounds([-1.2, 1.0, 0.0], [0.0, 1.0, 2.0])
    x0 = Instance(Problem("p", rosen, PROBLEM.x0, bounds), ["perturbed"], seed).x0
    assert ((bounds.lb <= x0) & (x0 <= bounds.ub)).all()
    np.testing.assert_allclose(x0, [-1.2, 1.0, 2.0], atol=3e-3)


def test_the_objective_never_sees_a_point_outside_its_bounds_or_not_finite():
    problem = Problem("p", lambda x: pytest.fail("called"), np.zeros(1), Bounds([0.0], [1.0]))
    instance = Instance(problem, ["noisy"], 0)
    assert instance.observe(instance.clean(np.array([-1e-300]))) == math.inf
    assert math.isnan(instance.clean(np.array([math.nan])))
