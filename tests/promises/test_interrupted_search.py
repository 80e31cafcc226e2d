"""A text run of the first format, which Ctrl-C ended while its third draft was being scored."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from nextprobe.cli.main import main
from tests.scripted import Counted, adds_one, optimize

SAMPLES = Path(__file__).with_name("samples") / "1"


@pytest.fixture(autouse=True)
def run(home):
    shutil.copytree(SAMPLES / "text_interrupted", "run")


def test_it_shows_all_that_it_holds_and_is_left_as_it_is(capsys):
    before = Path("run/journal.sqlite").read_bytes()
    assert main(["show", "run", "--csv", "now.csv"]) == 0
    assert "Evaluations: 14 of 30, 1 failed, 2 unfinished" in capsys.readouterr().out
    then = pd.read_csv(SAMPLES / "text_interrupted.csv")
    pd.testing.assert_frame_equal(pd.read_csv("now.csv")[then.columns], then)
    assert Path("run/journal.sqlite").read_bytes() == before


def test_it_goes_on_as_its_own_release_would():
    evaluator = Counted(lambda text, example: (int(text) * example, {"evaluation_cost": 0.5}))
    task = {"dataset": [1, 2], "valset": [3, 4], "objective": "More.", "evaluator_id": "times"}
    result = optimize("0", evaluator, lm := adds_one(), 22, run_dir="run", noisy=False, **task)
    assert sorted(evaluator.calls) == [("3", example) for example in (1, 2, 3, 4)]
    assert not lm.prompts, "the draft that was paid for is used"
    assert (result.best_score, result.total_metric_calls, result.cost) == (10.5, 18, 7.5)
