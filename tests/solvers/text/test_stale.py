"""A resumed run is checked against its evaluator, whose data may have changed."""

import random

import pytest

from nextprobe.solvers.text.store import read_text_run
from tests.scripted import Counted, adds_one, optimize


@pytest.fixture
def data():
    return {"offset": 0.0, "noise": 0.0}


@pytest.fixture
def evaluator(data):
    rng = random.Random(0)
    return Counted(lambda text, example: rng.gauss(int(text) + data["offset"], data["noise"]))


@pytest.mark.parametrize("splits", [{}, {"dataset": [1], "valset": [2, 3]}], ids=str)
@pytest.mark.parametrize("noise", [0, 0.1])
@pytest.mark.parametrize("budget", [30, 60])
def test_changed_data_are_refused_and_leave_no_trace(
    budget, noise, splits, data, evaluator, tmp_path
):
    def run(budget):
        return optimize("0", evaluator, adds_one(), budget, run_dir=tmp_path, **splits)

    data["noise"] = noise
    first, before = run(30), read_text_run(tmp_path)
    data["offset"] = 100
    with pytest.raises(
        ValueError, match=r"score is \d\d?\b.* now has 1\d\d.*run_dir.*evaluator_id="
    ):
        run(budget)
    after = read_text_run(tmp_path)
    assert (after.facts, len(after.evaluations)) == (before.facts, len(before.evaluations))
    assert [text for text, _ in evaluator.calls[len(after.evaluations) :]] == [
        first.best_candidate
    ] * 2
    data["offset"] = 0
    assert run(30).best_candidate == first.best_candidate


def test_the_check_is_charged_while_budget_remains(evaluator, tmp_path):
    def run(budget):
        result = optimize("0", evaluator, adds_one(), budget, run_dir=tmp_path)
        return result.best_score, result.total_metric_calls, len(evaluator.calls)

    assert [run(4), run(4), run(6)] == [(3, 4, 4), (3, 4, 5), (4, 6, 7)]


def test_only_the_users_id_skips_the_check(data, evaluator, tmp_path):
    def run(**options):
        return optimize("0", evaluator, adds_one(), 4, run_dir=tmp_path, **options)

    evaluator.evaluator_id = "a domain's"
    run()
    data["offset"] = 1
    assert run(evaluator_id="a domain's").best_score == 3 and len(evaluator.calls) == 4
    with pytest.raises(ValueError, match="score is 3 now has 4"):
        run()


def test_noise_that_was_unknown_is_no_change(data, evaluator, tmp_path):
    data["noise"] = 0.1
    first, again = (optimize("0", evaluator, adds_one(), 4, run_dir=tmp_path) for _ in "12")
    assert again.best_candidate == first.best_candidate and len(evaluator.calls) == 6
