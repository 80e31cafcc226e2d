import numpy as np
from scipy.optimize import rosen

from nextprobe import Call, minimize


def two_basins(x):
    return (x[0] ** 2 - 1) ** 2 + 0.3 * x[0] + x[1] ** 2


def test_a_descent_ends_at_its_minimum_and_restarts_find_the_lower_one(script):
    once = script(Call("taylor", {"radius": 0.1}))
    first = minimize(two_basins, [1.0, 0.3], controller=once, budget=200, seed=0)
    assert once.outcomes[-1].reason == "converged"
    assert first.nfev < 40
    assert first.x[0] > 0
    restarts = [Call("taylor", {"restart": True})] * 12
    again = script(Call("taylor", {"radius": 0.1}), *restarts)
    assert minimize(two_basins, [1.0, 0.3], controller=again, budget=200, seed=0).x[0] < -1


def test_a_restart_that_heads_for_the_known_minimum_is_given_up_early(script):
    calls = script(Call("taylor"), Call("taylor", {"restart": True}))
    minimize(lambda x: np.cosh(x - 2).sum(), np.zeros(3), controller=calls, budget=300, seed=0)
    first, second = calls.outcomes
    assert "known" in second.reason
    assert second.spent < first.spent / 2


def test_the_neighbourhood_that_is_searched_stays_small(script):
    sizes = []

    def measure(run):
        sizes.append(len(run._env.methods["taylor"].fitter.neighbourhood.rows))

    steps = [Call("surrogate", {"allowance": 400}), Call("taylor", {"allowance": 10}), measure]
    minimize(lambda x: np.cos(x).sum(), [1.0, 2.0], controller=script(*steps), budget=500, seed=0)
    assert sizes[0] < 120


def test_a_descent_that_is_continued_at_an_exact_minimum_stays_converged(script):
    calls = script(*[Call("taylor")] * 20)
    minimize(rosen, [-1.2, 1], controller=calls, budget=200, seed=0)
    assert {outcome.reason for outcome in calls.outcomes} == {"converged"}
