"""A resumed run never gives the answer of an objective that has changed."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nextprobe import Optimizer, minimize
from nextprobe.cli.main import main
from nextprobe.solvers.agent.record import read_run
from nextprobe.solvers.staleness import disagreement


def fit(data, noise=0.0, seed=0):
    rng = np.random.default_rng(seed)
    return lambda x: (x - data["at"]) @ (x - data["at"]) + 1 + noise * rng.standard_normal()


@pytest.mark.parametrize("noise", [0, 0.01])
@pytest.mark.parametrize("budget", [30, 50])
def test_changed_data_are_refused_and_never_mixed_in(tmp_path, counted, noise, budget):
    data = {"at": 1.0}
    first = minimize(fun := counted(fit(data, noise)), [0, 0], budget=30, run_dir=tmp_path, seed=0)
    data["at"] = 1.5
    with pytest.raises(ValueError, match=r"it gave (1\.0|0\.9).*now gives 1\.[45].*objective_id"):
        minimize(fun, [0, 0], budget=budget, run_dir=tmp_path)
    assert len(fun.calls) == len(read_run(tmp_path).evaluations) == 32
    data["at"] = 1.0
    again = minimize(fun, [0, 0], budget=30, run_dir=tmp_path)
    assert np.array_equal(again.history.fun, first.history.fun) and again.fun == first.fun


@pytest.mark.parametrize("noise", [0, 1e-6, 0.1])
def test_an_unchanged_run_goes_on_for_one_extra_call(tmp_path, counted, noise):
    second_calls = 0
    for seed in range(4):
        fun = counted(fit({"at": 1.0}, noise, seed))
        for budget in (30, 30, 40):
            result = minimize(fun, [0, 0], budget=budget, run_dir=tmp_path / str(seed), seed=seed)
            assert result.nfev == len(result.history) == budget
        second_calls += len(fun.calls) - 41
    assert 0 <= second_calls <= bool(noise)  # Noise can put a check off, though seldom.


def test_a_mended_objective_is_not_answered_with_its_failures(tmp_path):
    minimize(lambda x: np.nan, [0], budget=5, run_dir=tmp_path)
    assert minimize(lambda x: np.nan, [0], budget=5, run_dir=tmp_path).status == 4
    with pytest.raises(ValueError, match=r"gave nan, and now gives 0\.0"):
        minimize(lambda x: x @ x, [0], budget=5, run_dir=tmp_path)


def test_an_id_and_ask_and_tell_skip_the_check(tmp_path, counted):
    minimize(fun := counted(fit({"at": 1.0})), [0], budget=8, run_dir=tmp_path)
    minimize(fun, [0], budget=8, run_dir=tmp_path, objective_id="a")
    with Optimizer([0], budget=8, run_dir=tmp_path) as optimizer:
        assert optimizer.done and len(fun.calls) == 8
    with pytest.raises(ValueError, match="differs in objective_id"):
        minimize(fun, [0], budget=8, run_dir=tmp_path, objective_id="b")
    with pytest.raises(ValueError, match="objective_id must be a text"):
        minimize(fun, [0], objective_id=2)


def test_a_check_that_is_interrupted_is_not_tried_again_as_a_point(tmp_path):
    def interrupted(x):
        raise KeyboardInterrupt

    minimize(fit({"at": 1.0}), [0], budget=6, run_dir=tmp_path)
    with pytest.raises(KeyboardInterrupt):
        minimize(interrupted, [0], budget=9, run_dir=tmp_path)
    with pytest.raises(ValueError, match="has changed"):
        minimize(fit({"at": 3.0}), [0], budget=9, run_dir=tmp_path)
    assert len(Optimizer([0], budget=9, run_dir=tmp_path).result().history) == 6


def test_the_command_sets_its_own_folder_aside_and_refuses_a_named_one(home, capsys):
    Path("f.py").write_text("import sys; print((float(sys.argv[1]) - int(open('at').read())) ** 2)")

    def run(at, *flags):
        Path("at").write_text(at)
        command = ["--", sys.executable, "-S", "f.py", "{x}"]
        code = main(["minimize", "--var=x=0", "--budget=8", "--json", *flags, *command])
        out, err = capsys.readouterr()
        return code, json.loads(out or "{}"), err

    first, second = run("1")[1], run("2")[1]
    assert (first["x"]["x"], second["x"]["x"]) == pytest.approx((1, 2), abs=0.05)
    assert len(read_run(Path(f"{first['run_dir']}-stale-1")).evaluations) == 8 + 2
    run("1", "--run-dir=mine")
    code, _, err = run("2", "--run-dir=mine")
    assert code == 2 and "has changed" in err
    assert run("2", "--run-dir=mine", "--objective-id=same")[0] == 0


@given(st.floats(-1e300, 1e300), st.floats(-1e300, 1e300))
def test_an_exact_result_is_stale_just_if_it_has_changed(stored, fresh):
    found = disagreement(stored, 0.0, lambda: fresh)
    assert found == (None if abs(fresh - stored) <= 1e-9 * abs(stored) else fresh)
