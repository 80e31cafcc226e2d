"""Sweeps that go on after their problems' data has changed."""

import math
import sys

import numpy as np
import pandas as pd
import pytest

from nextprobe.core.errors import RunFailed
from nextprobe.tasks.audit import verify
from nextprobe.tasks.dispatch import planning
from nextprobe.tasks.dispatch.pool import Pool
from nextprobe.tasks.dispatch.rechecking import Recheck, unexplained
from nextprobe.tasks.setup import manifest as manifests
from nextprobe.tasks.setup.settings import Sweep
from nextprobe.tasks.storage.location import locate
from nextprobe.tasks.storage.store import Store
from nextprobe.tasks.suites import suite_of
from tests.tasks import sweeps

USERS_CODE = """
    import os, random
    from pathlib import Path
    import nextprobe

    calls, noise = [], random.Random(0)

    def read(name):
        text = Path(__file__).with_name(name).read_text()
        return os._exit(3) if text == "fatal" else float(text)

    def moving(x):
        calls.append(x)
        return (x[0] - 1) ** 2 + read("shift")

    def problems():
        funs = {"moving": moving, "noisy": lambda x: x @ x + noise.gauss(0, 1)}
        funs["global"] = lambda x: x @ x + random.random()
        return [{"name": name, "fun": fun, "x0": [3]} for name, fun in funs.items()]

    def domain():
        def evaluate(text, example):
            calls.append(example)
            return read("shift") - (float(text.split()[2]) - example) ** 2

        examples = {"dataset": [1, read("train")], "valset": [3], "test_set": [read("test")]}
        told = {"objective": "Nearer.", "background": "", "budget": 8}
        return nextprobe.Domain(seed_candidate="dial = 1.0", evaluator=evaluate, **told, **examples)
"""


@pytest.fixture(params=["numbers", "text"])
def lab(request, user_module, tmp_path):
    """Go on with a sweep of these arms, after writing these files. Give the trials that ran."""
    module, out = user_module(USERS_CODE), tmp_path / "out"
    solver, table = "powell", {"problems": {"library": f"{module}:problems", "budget_factor": 20}}
    if request.param == "text":
        domain = {"name": "moving", "domain": f"{module}:domain", "checkpoints": 1}
        solver, table = "constants", {"domains": [domain]}

    def run(arms, **files):
        for name, value in files.items():
            (tmp_path / name).write_text(str(value))
        table["arms"] = [{"name": name, "solver": solver} for name in arms]
        planned = planning.plan(Sweep.model_validate(table | {"name": "lab"}), [str(tmp_path)])
        (calls := sys.modules[module].calls).clear()
        run.manifest, made = sweeps.resume(planned, out)
        run.calls = len(calls)
        return sorted((trial.arm, attempt) for trial, attempt in made if trial.problem == "moving")

    run.out = out
    assert run("a", shift=5, train=2, test=4) == [("a", 1)]
    return run


def scores(lab):
    sweeps.summarize(lab.manifest, lab.out)
    assert verify(lab.out).faults == []
    if lab.manifest.domains:
        return list(pd.read_parquet(lab.out / "scores.parquet")["score"])
    return list(Store(lab.out).trials().query("selected and problem == 'moving'")["best"])


def test_an_unchanged_problem_costs_one_call(lab):
    assert (lab("a"), lab.calls, lab.manifest.superseded) == ([], 1, {})


def test_a_changed_problem_runs_again_for_every_arm_and_nothing_is_lost(lab):
    [before], files = scores(lab), {path for path in lab.out.rglob("*") if path.is_file()}
    assert lab("ab", shift=1) == [("a", 2), ("b", 2)]
    assert scores(lab) == pytest.approx([before - 4] * 2)
    assert lab.manifest.superseded == {"moving": 1} and all(path.exists() for path in files)
    assert verify(lab.out).accounting["superseded attempts"] == 1
    assert lab("ab") == []
    assert lab("a", shift=2) == [("a", 3)]
    assert lab("ab") == [("b", 3)], "an arm that was left out for a while"
    assert scores(lab) == pytest.approx([before - 3] * 2)


def test_a_folder_that_an_earlier_release_has_mixed_is_put_right(lab, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sweeps, "_recheck", lambda *_: [])
        assert lab("ab", shift=1) == [("b", 1)]
    assert lab("ab") == [("a", 2), ("b", 2)]


@pytest.mark.parametrize("writes", [3, 4, 5])
def test_a_crash_mixes_nothing(lab, monkeypatch, writes):
    """Before each file of the manifest that supersedes, and then before the trials."""
    left, [before] = iter(range(writes - 1)), scores(lab)
    write = manifests.write_whole
    with monkeypatch.context() as patch, pytest.raises((StopIteration, RuntimeError)):
        patch.setattr(manifests, "write_whole", lambda *given: (next(left), write(*given)))
        patch.setattr(sweeps, "attempt", lambda *_: next(left))
        lab("ab", shift=1)
    assert Store(lab.out).unfinished(manifests.Manifest.load(lab.out).trials())
    assert lab("ab") == [("a", 2), ("b", 2)]
    assert scores(lab) == pytest.approx([before - 4] * 2)


def test_a_problem_that_now_fails_costs_no_trials(lab):
    with pytest.raises(RunFailed, match=r"'moving' now fails.*could not convert"):
        lab("ab", shift="away")
    assert lab("ab", shift=5) == [("b", 1)]


@pytest.mark.parametrize("lab", ["text"], indirect=True)
@pytest.mark.parametrize("split", ["train", "test"])
def test_other_examples_are_a_change(lab, split):
    assert lab("a", **{split: 9}) == [("a", 2)]


@pytest.mark.parametrize("lab", ["text"], indirect=True)
def test_a_search_without_a_history_does_not_go_on_from_old_scores(lab):
    [before] = scores(lab)
    Store(lab.out).files()[0].unlink()
    assert lab("a", shift=1) == [("a", 2)]
    assert scores(lab) == pytest.approx([before - 4])


@pytest.mark.parametrize("lab", ["numbers"], indirect=True)
def test_a_start_that_kills_its_worker_is_a_failure(lab, tmp_path):
    (tmp_path / "shift").write_text("fatal")
    starts = [s for s in suite_of(lab.manifest).starts(Store(lab.out)) if "moving" in s.trial]
    with (pool := Pool(lab.out)).running(1):
        [row] = Recheck(str(lab.out), starts).run(locate(str(lab.out)), pool)
    assert row == {"problem": "moving", "failure": "The worker process ended with status 3"}


def test_our_own_problems_are_measured_only_after_an_upgrade(planned, run_here):
    store = run_here(manifest := planned(names=["BEALE"], budget_factor=2, repetitions=2))
    assert not list(suite_of(manifest).starts(store))
    manifest.versions.append(manifest.versions[0] | {"optiprofiler": "99"})
    [start] = suite_of(manifest).starts(store)
    assert start.values == [suite_of(manifest).evaluator_of(start)()] * 2


@pytest.mark.parametrize("arms", [1, 5])
def test_noise_is_seldom_taken_for_a_change_and_seldom_hides_one(arms):
    rng = np.random.default_rng(0)

    def alarms(draw, shift=0):
        runs = ([draw() + shift for _ in range(arms)] for _ in range(200))
        return np.mean([unexplained(stored, draw) is not None for stored in runs])

    assert alarms(rng.normal) <= 0.01 and alarms(rng.normal, 20) >= 0.99
    assert alarms(lambda: float(rng.random() < 0.3)) <= 0.03
    assert alarms(lambda: 1.0 if rng.random() < 0.95 else math.nan) <= 0.05
    assert [unexplained([1 + gap], lambda: 1) for gap in (1e-12, 1e-7)] == [None, (1 + 1e-7, 1)]
