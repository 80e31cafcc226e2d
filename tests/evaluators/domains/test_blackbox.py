import json
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import nextprobe
from nextprobe.evaluators.domains.blackbox import problems
from nextprobe.evaluators.domains.blackbox.meter import FAILURE, Meter, score
from tests.evaluators.domains.program_tools import DATA, is_denied, state
from tests.evaluators.domains.small_programs import SAMPLES
from tests.scripted import optimize, writes

pytestmark = pytest.mark.usefixtures("warm_sandboxes")
ROWS = [json.loads(line) for line in (DATA / "blackbox/problems.jsonl").read_text().splitlines()]
SPHERE = problems.hidden_problem("Sphere_7D", 0).function


@pytest.fixture(scope="module")
def domain():
    return nextprobe.domain("blackbox", problem="Sphere_7D", calls=20)


def solver(*lines):
    return "from math import nan\ndef solve(f, config, best_xs):\n    " + "\n    ".join(lines)


def matches(row):
    """Whether our formula agrees with the original function at both points of a row."""
    probes = ("probe_point", "value_at_probe"), ("listed_argmin", "value_at_listed_argmin")
    return all(
        math.isclose(problems._value(row, np.array(row[x])), row[y], rel_tol=1e-9, abs_tol=1e-12)
        for x, y in probes
    )


def test_every_listed_problem_matches_its_probes_and_a_wrong_one_would_not():
    assert len(ROWS) == 36
    assert all(map(matches, ROWS))
    assert not any(matches(row | {"value_at_probe": 0.123}) for row in ROWS)
    assert len(problems.textbook_problems()) == 35  # Two differ only in their integer variables.


@pytest.mark.parametrize("name", problems.textbook_problems())
def test_a_shift_moves_the_minimum_and_keeps_its_value(name):
    row = problems.textbook_problems()[name]
    function, low, high, argmin = problems.hidden_problem(name, 0)
    assert np.all((low <= argmin) & (argmin <= high))
    assert np.all(abs(argmin - row["listed_argmin"]) > 0.049 * (high - low))
    assert function(argmin) == pytest.approx(row["value_at_listed_argmin"], abs=1e-9)
    assert not np.array_equal(argmin, problems.hidden_problem(name, 1).argmin)


@given(st.sampled_from(problems.names()), st.integers(0, 2**32))
def test_no_point_in_the_box_is_below_the_known_minimum(name, seed):
    function, low, high, argmin = problems.hidden_problem(name, seed)
    points = [low, high, *np.random.default_rng(seed).uniform(low, high, (20, len(low)))]
    assert all(function(argmin) - 1e-3 <= function(x) < np.inf for x in points)


def test_guessing_the_origin_earns_nothing(domain):
    assert domain.evaluator(solver("f([0] * 7)"))[0] == -SPHERE(np.zeros(7)) < -0.9


def test_claimed_scores_and_counts_earn_nothing(domain):
    text = solver("f([1] * 7), f([2] * 7)", "return {'score': -1e6, 'calls': 0, 'x': [0] * 7}")
    found, info = domain.evaluator(text)
    assert (found, info["calls_used"]) == (-SPHERE(np.ones(7)), 2)
    assert domain.evaluator(solver("return {'score': 0}"))[0] == FAILURE


def test_calls_past_the_budget_are_refused(domain):
    best = problems.hidden_problem("Sphere_7D", 0).argmin.tolist()
    lines = "config['budget'] = 99", f"for x in [[2] * 7] * 20 + [{best}] * 5:", "    try: f(x)"
    found, info = domain.evaluator(solver(*lines, "    except RuntimeError as error: print(error)"))
    assert (found, info["calls_used"], info["calls_refused"]) == (-SPHERE(np.full(7, 2)), 20, 5)
    assert "budget of 20 calls is spent" in info["output"]


@pytest.mark.parametrize(
    ("point", "words"),
    [
        ("[2.13] * 7", "outside its bounds"),
        ("[nan] * 7", "7 finite numbers"),
        ("[True] * 7", "7 finite numbers"),
        ("[0] * 6", "7 finite numbers"),
        ("[[0] * 7] * 7", "7 finite numbers"),
    ],
)
def test_bad_points_are_refused(domain, point, words):
    found, info = domain.evaluator(solver(f"f({point})"))
    assert (found, info["calls_used"]) == (FAILURE, 0)
    assert words in info["error"]


def test_calls_count_when_the_program_crashes(domain):
    found, info = domain.evaluator(solver("f([0] * 7), f([1] * 7)", "import os; os._exit(1)"))
    assert (found, info["calls_used"], len(info["best_points"])) == (FAILURE, 2, 2)


def test_a_huge_value_still_ranks_above_a_failure():
    assert score(1e300) > FAILURE


def test_the_function_is_neither_named_nor_in_reach(domain):
    _, info = domain.evaluator(solver("print(f, f.__closure__, config, best_xs)", "f([0] * 7)"))
    told = repr([domain.objective, domain.background, domain.seed_candidate, info])
    assert "sphere" not in told.lower()
    assert is_denied(domain.evaluator(f"open({problems.__file__!r})")[1])
    bbob = nextprobe.domain("blackbox", problem="F01_Sphere_2D")
    assert "error" not in bbob.evaluator(solver("f([0, 0])"))[1]
    assert bbob.evaluator(solver("import ioh", "ioh.get_problem", "f([0, 0])"))[0] == FAILURE


def test_earlier_points_come_best_first_unless_turned_off(domain):
    earlier = [domain.evaluator(SAMPLES + "#" * k) for k in range(2)]
    stored = state(*json.loads(json.dumps(earlier)))
    stored.best_example_evals[0]["side_info"]["best_points"].append("[3 more cut]")
    text = solver("print(len(best_xs))", "assert f(best_xs[0]['x']) == best_xs[0]['value']")
    found, info = domain.evaluator(text, opt_state=stored)
    assert (found, info["output"]) == (max(value for value, _ in earlier), "40\n")
    cold = nextprobe.domain("blackbox", problem="Sphere_7D", warm_start=False)
    assert cold.evaluator(text, opt_state=stored)[1]["output"] == "0\n"


def test_the_pool_of_calls_holds_across_workers_and_a_resume(domain, tmp_path, monkeypatch):
    paid, plain = [], Meter.call
    monkeypatch.setattr(Meter, "call", lambda meter, x: paid.append(y := plain(meter, x)) or y)
    greedy = SAMPLES.replace('config["budget"]', "1000")
    proposer = writes(*(f"{greedy}# {k}" for k in range(20)))
    for budget, made in ((3, 3), (5, 5), (5, 6)):  # The last is the check on resuming.
        settings = {"run_dir": tmp_path, "max_workers": 3, "proposals_at_once": 3}
        optimize(SAMPLES, domain.evaluator, proposer, budget, **settings)
        assert len(paid) == 20 * made
