import itertools
import math
import tomllib

import pytest

from tests.scripted import Counted, Script, fenced, optimize, writes

OLD, NEW = "old = 1.0", "new = 1.0"


def score(text, example=None):
    """The new structure is the better one, but not with the constant that it comes with."""
    given = tomllib.loads(text)
    return 2 - math.log(given["new"] / 5) ** 2 if "new" in given else 1.0


@pytest.mark.parametrize("data", [{}, {"dataset": [1, 2, 3]}, {"dataset": [1, 2], "valset": [3]}])
def test_a_good_structure_with_a_poor_constant_wins_only_with_the_move(data):
    assert optimize(OLD, score, writes(NEW), 100, **data).best_candidate == OLD
    evaluator = Counted(score)
    result = optimize(OLD, evaluator, writes(NEW), 100, tune_constants=True, **data)
    assert score(result.best_candidate) > 1.5
    assert len(evaluator.calls) == result.total_metric_calls <= 100


def test_its_share_shrinks_when_it_gains_nothing():
    names = itertools.count()
    proposer = Script(lambda _: fenced(f"name_{next(names)} = 2.5"))

    def hopeless(text):
        return 1.0 if text == OLD else -abs(float(text.split()[-1]) - 7)

    result = optimize(OLD, hopeless, proposer, 300, tune_constants=True)
    assert result.total_metric_calls == 300 and len(proposer.prompts) > 200


def test_a_garbled_mark_does_not_end_the_run():
    proposer = writes("new = 4.0  # tune: 9 to 1")
    assert score(optimize(OLD, score, proposer, 10, tune_constants=True).best_candidate) > 1.9


def test_a_run_with_the_move_resumes(tmp_path):
    evaluator = Counted(score)
    for budget in (6, 40):
        proposer = writes(NEW, "new = 1.0\nmore = 2.0")
        result = optimize(OLD, evaluator, proposer, budget, tune_constants=True, run_dir=tmp_path)
    assert evaluator.repeats == 3 and score(result.best_candidate) > 1.5
