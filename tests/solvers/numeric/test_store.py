import errno
import itertools
import os
import signal
import sqlite3
import traceback
from collections import Counter
from contextlib import closing

import numpy as np
import pytest
from scipy.optimize import rosen

from nextprobe import InputError, Optimizer, minimize
from nextprobe.core.journal import Journal
from nextprobe.solvers.agent.record import read_run

X0, BUDGET, SHORT = [-1.2, 1.0], 12, 7
KNOWN = {"seed": 0, "objective_id": "1", "noisy": False}  # So no point is evaluated twice.


def killed(action):
    """Whether the action, in a process of its own, ended by kill -9."""
    if not (child := os.fork()):
        try:
            action()
        finally:
            os._exit(0)
    return os.WIFSIGNALED(os.waitpid(child, 0)[1])


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def edit(folder, sql):
    with closing(sqlite3.connect(folder / "journal.sqlite")) as database, database:
        database.execute(sql)


@pytest.mark.parametrize("workers", [1, 3])
@pytest.mark.parametrize("moment", ["before", "after"])
def test_a_kill_at_every_write_loses_and_repeats_no_finished_evaluation(tmp_path, workers, moment):
    def run(folder):
        def fun(x):
            with (folder / "calls").open("a") as calls:
                calls.write(f"{x.tobytes().hex()}\n")
            return rosen(x)

        return minimize(fun, X0, budget=SHORT, run_dir=folder, workers=workers, **KNOWN)

    def run_until(folder, fatal):
        commit, writes = Journal._commit, itertools.count()

        def mortal(journal, statements):
            last = next(writes) == fatal
            if not last or moment == "after":
                commit(journal, statements)
            if last:
                die()

        Journal._commit = mortal
        run(folder)

    for write in itertools.count():
        folder = tmp_path / str(write)
        if not killed(lambda: run_until(folder, write)):  # noqa: B023
            break
        rows = read_run(folder).evaluations if write > 1 else []
        finished = [row.input for row in rows if row.status == "finished"]
        result = run(folder)
        calls = Counter((folder / "calls").read_text().split())
        assert calls.total() <= result.nfev == SHORT
        assert calls.total() - len(result.history) <= workers
        assert len(result.history) == SHORT - len(rows) + len(finished)
        for x in finished:
            assert calls[x.tobytes().hex()] == 1
            assert result.history.has(x, (rosen(x),))
    assert write > SHORT


def test_a_larger_budget_continues_and_the_same_one_costs_one_check(tmp_path, counted):
    fun = counted(rosen)
    for budget in (20, 20, 10, 45):
        result = minimize(fun, X0, budget=budget, run_dir=tmp_path, seed=0)
    assert (len(fun.calls), result.nfev, len(result.history)) == (47, 45, 45)
    searched = result.history.x[~result.history.to_frame()["tool"].isin(["repeat", "check"])]
    whole = minimize(rosen, X0, budget=90, seed=0).history.x
    assert searched == pytest.approx(whole[: len(searched)]) and len(searched) >= 42


@pytest.mark.parametrize("error", [ZeroDivisionError, KeyboardInterrupt])
def test_the_users_error_comes_through_and_its_point_is_tried_again(tmp_path, counted, error):
    def my_simulator(x):
        if len(fun.calls) == 6:
            raise error
        return rosen(x)

    fun = counted(my_simulator)
    with pytest.raises(error) as caught:
        minimize(fun, X0, budget=BUDGET, run_dir=tmp_path)
    assert traceback.extract_tb(caught.tb)[-1].name == "my_simulator"
    result = minimize(fun, X0, budget=BUDGET, run_dir=tmp_path)
    assert (len(fun.calls), result.nfev, len(result.history)) == (BUDGET, BUDGET, BUDGET - 1)
    assert np.array_equal(fun.calls[5], fun.calls[7])


def test_a_point_that_kills_the_process_is_given_up(tmp_path):
    def run():
        return minimize(lambda x: die() if x[0] == 1 else x @ x, [0], budget=9, run_dir=tmp_path)

    assert [killed(run) for _ in range(4)] == [True, True, True, False]
    assert "died 3 times" in str(run().history.errors)


def test_a_full_disk_stops_the_run_after_the_paid_value_is_saved(tmp_path, counted, monkeypatch):
    commit, fun, reserve = Journal._commit, counted(rosen), tmp_path / "journal.reserve"

    def cramped(journal, statements):
        if len(fun.calls) >= 5 and reserve.exists():
            error = sqlite3.OperationalError("database or disk is full")
            error.sqlite_errorcode = sqlite3.SQLITE_FULL
            raise error
        commit(journal, statements)

    with monkeypatch.context() as patch:
        patch.setattr(Journal, "_commit", cramped)
        with pytest.raises(OSError, match="free space") as caught:
            minimize(fun, X0, budget=BUDGET, run_dir=tmp_path)
    assert caught.value.errno == errno.ENOSPC
    assert (
        len(minimize(fun, X0, budget=BUDGET, run_dir=tmp_path).history) == len(fun.calls) == BUDGET
    )


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"x0": [0, 0]}, "x0"),
        ({"x0": [0, 0, 0]}, "x0"),
        ({"bounds": [(-5, 5)] * 2}, "bounds"),
        ({"args": (3,)}, "args"),
    ],
)
def test_a_folder_of_another_problem_is_refused_and_left_whole(tmp_path, change, words):
    call = {"fun": lambda x, a: a * rosen(x), "x0": X0, "args": (2,), "run_dir": tmp_path}
    minimize(**call, budget=5)
    with pytest.raises(InputError, match=f"another problem.*{words}"):
        minimize(**call | change)
    assert len(minimize(**call, budget=5).history) == 5


def test_a_folder_in_use_is_refused(tmp_path):
    with Optimizer(X0, run_dir=tmp_path), pytest.raises(InputError, match="in use"):
        minimize(rosen, X0, run_dir=tmp_path)
    assert minimize(rosen, X0, budget=2, run_dir=tmp_path).nfev == 2


def test_newer_and_damaged_journals_are_refused_untouched(tmp_path):
    minimize(rosen, X0, budget=2, run_dir=tmp_path)
    edit(tmp_path, "PRAGMA user_version=99")
    with pytest.raises(InputError, match="newer"):
        minimize(rosen, X0, run_dir=tmp_path)
    (tmp_path / "journal.sqlite").write_text("no database" * 99)
    with pytest.raises(InputError, match="damaged"):
        minimize(rosen, X0, run_dir=tmp_path)
    assert (tmp_path / "journal.sqlite").read_text() == "no database" * 99


@pytest.mark.parametrize("state", ["'{'", "'[]'", "replace(value, 'Fitter', 'Other')"])
def test_unreadable_state_means_a_warm_start_and_a_warning(tmp_path, state):
    minimize(rosen, X0, budget=25, run_dir=tmp_path, seed=0)
    edit(tmp_path, f"UPDATE run SET value={state} WHERE key='state'")
    with pytest.warns(UserWarning, match="state cannot be read"):
        result = minimize(rosen, X0, budget=80, run_dir=tmp_path, seed=0)
    assert len(result.history) == 80
    assert result.fun < 1e-10


def test_values_keep_every_bit_and_history_is_stored_once(tmp_path):
    earlier = [[0, 1], [0, 2], [0, 3], [0, 4]], [np.nan, -np.inf, 5e-324, 0.1]
    for _ in range(2):
        result = minimize(rosen, X0, budget=1, history=earlier, run_dir=tmp_path)
    assert result.history.fun.tobytes() == np.array([*earlier[1], rosen(X0)]).tobytes()


def test_another_controller_takes_over_a_run(tmp_path):
    minimize(rosen, X0, budget=8, run_dir=tmp_path)
    result = minimize(rosen, X0, budget=12, run_dir=tmp_path, controller="poll")
    assert {origin.tool for origin in result.history.origins[9:]} == {"poll"}


def test_keys_stay_out_of_the_journal(tmp_path, monkeypatch):
    monkeypatch.setenv("SOLVER_API_KEY", "sk-very-secret")
    minimize(
        lambda x, key: int(key), X0, "sk-very-secret", budget=3, on_error="skip", run_dir=tmp_path
    )
    assert b"very-secret" not in (tmp_path / "journal.sqlite").read_bytes()
