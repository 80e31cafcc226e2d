import numpy as np
import pytest
from scipy.optimize import rosen

from nextprobe import minimize
from nextprobe.solvers.numeric.autopilot import Autopilot
from nextprobe.solvers.numeric.methods.base import Reason
from nextprobe.solvers.numeric.settings import Settings

TIMES = np.arange(1.0, 11)


class Watched:
    """The autopilot, with the calls that it has seen end."""

    def __init__(self, **changes):
        self.pilot, self.calls = Autopilot(Settings(**changes)), ()
        self.settings = self.pilot.settings

    def decide(self, run):
        self.calls = run.calls
        return self.pilot.decide(run)

    @property
    def reasons(self):
        return {call.reason for call in self.calls}


def test_a_curved_valley_is_followed_to_the_last_digits():
    starts = [-1.2, 1] + 1e-3 * np.random.default_rng(0).standard_normal((5, 2))
    assert np.median([minimize(rosen, x0, budget=100, seed=0).fun for x0 in starts]) < 3.3e-14


@pytest.mark.parametrize("seed", range(4))
def test_a_smooth_function_is_taken_for_neither_noisy_nor_rough(seed):
    x0, pilot = np.random.default_rng(seed).uniform(-2, 2, 3), Watched()
    result = minimize(lambda x: np.cosh(3 * x).sum() + rosen(x), x0, controller=pilot, seed=0)
    assert not result.noisy
    assert Reason.ROUGH not in pilot.reasons


def test_ripples_are_noticed_and_looked_through():
    def rippled(x):
        return (x - 1) @ (x - 1) + 0.02 * np.sin(1e5 * x + [0, 1, 2]).sum()

    pilot = Watched()
    result = minimize(rippled, [4.0, -3.0, 2.0], budget=300, controller=pilot, seed=0)
    assert Reason.ROUGH in pilot.reasons
    assert not result.noisy
    assert np.abs(result.x - 1).max() < 0.15


def test_a_kink_at_the_minimum_is_reached():
    result = minimize(lambda x: np.abs(x - [1, -2]) @ [1, 3], [3.3, 0.7], budget=200, seed=0)
    assert result.fun < 1e-5


def test_a_plateau_around_the_start_is_left():
    pilot = Watched()
    result = minimize(lambda x: min((x - 9) @ (x - 9), 60), [0, 0], controller=pilot, seed=0)
    assert Reason.PLATEAU in pilot.reasons
    assert result.fun < 1e-8


def test_a_descent_that_ends_in_a_flat_region_is_tried_again_from_its_edge():
    def misfit(p):
        model = p[0] * -np.expm1(-np.abs(p[1]) * TIMES)
        return np.sum((model - 500 * -np.expm1(-0.3 * TIMES)) ** 2)

    def solved(**changes):
        pilot, starts = Autopilot(Settings(**changes)), np.linspace(2, 4, 8)
        return sum(minimize(misfit, [s, s], controller=pilot, seed=0).fun < 1e-3 for s in starts)

    assert solved() >= solved(shelf_rise=0) + 3
