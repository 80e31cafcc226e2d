"""Noise and failures must not choose the winner. benchmarks/text/luck.py has the full figures."""

import math
import random

import pytest

import nextprobe
from benchmarks.text.luck import BETTER, WORSE, Case, measure
from nextprobe.jobs.viewing.record import TextRecord
from tests.scripted import Counted, adds_one, counts, optimize, writes


def noisy(truth, deviation=1.0, seed=0):
    rng = random.Random(seed)
    return Counted(lambda text, example: rng.gauss(truth(int(text)), deviation))


@pytest.mark.parametrize(
    "case", [Case(), Case("counts", "one"), Case(rewrites="needle"), Case(examples=3)], ids=str
)
def test_the_worse_text_loses_and_the_better_wins_with_a_true_score(case):
    worse, better = (measure(case, effect, runs=20) for effect in (WORSE, BETTER))
    assert worse.wins <= 0.05 and better.wins >= 0.95
    assert all(abs(each.bias) < 0.25 and each.covered >= 0.8 for each in (worse, better))


@pytest.mark.parametrize(("budget", "looks"), [(9, 0), (10, 1), (30, 3), (300, 3)])
def test_an_exact_evaluator_pays_little_and_the_least_gain_wins(budget, looks):
    evaluator = Counted(lambda text, example: 1 + 1e-12 * int(text))
    result = optimize("0", evaluator, counts(), budget)
    assert evaluator.repeats == looks
    assert (int(result.best_candidate), result.best_score_error) == (budget - looks - 1, 0)


def test_noise_is_noticed_though_the_seed_shows_none():
    rng = random.Random(0)
    result = optimize("0", lambda text: rng.gauss(9, 1) * (int(text) > 25), counts(), 60)
    assert result.best_score_error and result.best_score == pytest.approx(9, abs=1)


def test_a_clear_lead_leaves_the_budget_to_the_search():
    result = optimize("0", noisy(float, 0.001), adds_one(), 200)
    assert int(result.best_candidate) > 150 and 0 < result.best_score_error < 0.001


def test_a_warm_start_is_taken_neither_for_noise_nor_for_a_change(tmp_path):
    def evaluate(text, opt_state):
        return 1 + max((earlier["score"] for earlier in opt_state.best_example_evals), default=0)

    for budget in (30, 40):
        result = optimize("0", evaluate, counts(), budget, run_dir=tmp_path)
    assert (result.best_score, result.best_score_error) == (36, 0)


def test_a_tasks_best_is_not_its_luckiest():
    evaluator = noisy(lambda text: -0.5 * bool(text))
    result = optimize("0", evaluator, counts(), 150, dataset=range(6))
    assert result.best_per_task == ["0"] * 6 and "no text was shown" in result.message


@pytest.mark.parametrize("gain", [-0.5, 2])
def test_a_noisy_run_gives_its_answer_again_and_shows_it(gain, tmp_path):
    evaluator = noisy(lambda text: gain * bool(text))
    first, again = (optimize("0", evaluator, counts(), 60, run_dir=tmp_path) for _ in "12")
    assert again.to_dict() == first.to_dict() and len(evaluator.calls) == 61
    shown = TextRecord(tmp_path).summary
    assert (shown["best_score"], shown["best_idx"]) == (first.best_score, first.best_idx)
    assert shown["best_score_error"] == first.best_score_error > 0
    assert nextprobe.GEPAResult.from_dict(first.to_dict()) == first


def test_an_interrupted_confirmation_goes_on(tmp_path):
    evaluator = noisy(lambda text: 2 * bool(text))

    def mortal(text):
        if len(evaluator.calls) == 50 and not resumed:
            raise KeyboardInterrupt
        return evaluator(text)

    resumed = []
    with pytest.raises(KeyboardInterrupt):
        optimize("0", mortal, counts(), 60, run_dir=tmp_path)
    resumed.append(True)
    result = optimize("0", mortal, lm := counts(), 60, run_dir=tmp_path)
    assert {text for text, _ in evaluator.calls[51:]} <= {"0", result.best_candidate}
    assert result.best_idx and not lm.prompts and result.total_metric_calls == 60


@pytest.mark.parametrize("splits", [{}, {"dataset": [1], "valset": [2, 3]}], ids=str)
@pytest.mark.parametrize("score", [10, -10])
def test_a_seed_that_fails_once_is_tried_again(score, splits):
    evaluator = Counted(lambda text, _: score - (text != "0") if evaluator.calls[1:] else math.nan)
    result = optimize("0", evaluator, counts(), 30, **splits)
    assert (result.best_candidate, result.best_score, result.best_score_error) == ("0", score, 0)


def test_a_repeat_that_fails_spoils_no_exact_score():
    evaluator = Counted(
        lambda text, _: (
            math.nan if evaluator.calls[:-1].count((text, None)) else -1 / (1 + int(text))
        )
    )
    assert optimize("0", evaluator, writes(3), 30).best_score == -0.25


def test_failed_test_evaluations_are_counted_and_left_out():
    def evaluate(text, example):
        return math.nan if example > 10 + 2 * int(text) else 1 + int(text)

    splits = {"dataset": [1], "valset": [2], "test_set": [11, 12, 13]}
    with pytest.warns(UserWarning, match="3 of the seed's evaluations failed, and 1 of the winn"):
        result = optimize("0", evaluate, writes(1), 30, **splits)
    assert math.isnan(result.test.seed) and math.isnan(result.test.gain)
    assert (result.test.best, result.test_failures) == (2, {"seed": 3, "best": 1})
