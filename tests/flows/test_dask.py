"""A sweep on a real scheduler with two worker processes."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

from nextprobe.tasks.audit import verify
from nextprobe.tasks.setup.settings import read
from tests.tasks.sweeps import summarize

distributed = pytest.importorskip("distributed")

USERS_CODE = """
import os, time
from pathlib import Path
import numpy as np

def solve(fun, x0, budget):
    fun(x0 + np.random.standard_normal(x0.size))
    for trap in sorted(Path(__file__).parent.glob("trap *")):
        try:
            trap.rename(trap.with_name(f"caught {os.getpid()} {os.getppid()}"))
        except FileNotFoundError:
            continue
        time.sleep(600)

def problems():
    return [{"name": f"bowl {n}", "fun": lambda x: x @ x, "x0": [1, n]} for n in (2, 3)]
"""
SWEEP = """
repetitions = 3
arms = ["autopilot", "bds", {name = "mine", solver = "trapped:solve"}]
[problems]
library = "trapped:problems"
budget_factor = 10
features = ["perturbed", "rotated", "noisy"]
"""
KEY = ["arm", "problem", "repetition"]


def work(arguments):
    from distributed.cli import dask_worker

    dask_worker.main([*arguments, "--no-nanny", "--no-dashboard", "--nthreads=1"])


@pytest.fixture
def scheduler(home, background):
    options = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=0, **options) as cluster:
        address = cluster.scheduler_address
        for _ in range(2):
            background(address, "--host=127.0.0.1", f"--local-directory={home}", function=work)
        cluster.wait_for_workers(2, timeout=120)
        yield address


def selected(folder):
    trials = pd.read_parquet(folder / "trials.parquet").query("selected")
    rows = pd.read_parquet(folder / "histories").merge(trials[[*KEY, "attempt"]])
    return rows.drop(columns="attempt").sort_values([*KEY, "evaluation"], ignore_index=True)


def test_histories_equal_local_ones_though_the_flow_and_a_worker_are_killed(
    background, command, home, scheduler, eventually, is_gone, run_here
):
    from nextprobe.tasks.dispatch.planning import plan

    (home / "trapped.py").write_text(USERS_CODE)
    (home / "small.toml").write_text(f'dask = "{scheduler}"' + SWEEP)
    manifest = plan(*read("small.toml"))
    summarize(manifest, local := run_here(manifest).folder)

    def caught():
        [mark] = eventually(lambda: list(home.glob("caught *")))
        mark.unlink()
        return [*map(int, mark.name.split()[1:])]

    def kill_a_worker():
        trial, worker = caught()
        os.kill(worker, signal.SIGKILL)
        return trial

    arguments = "sweep", "small.toml", "--out", (home / "bucket").as_uri()
    (home / "trap 1").touch()
    run = background(*arguments)
    trial, _ = caught()
    run.kill()
    assert eventually(lambda: is_gone(trial) and list(home.glob("bucket/histories/*")))

    (home / "trap 1").touch()
    with ThreadPoolExecutor() as thread:
        killing = thread.submit(kill_a_worker)
        command(*arguments)
    trial = killing.result()
    assert is_gone(trial)
    pd.testing.assert_frame_equal(selected(home / "bucket"), selected(local))
    assert verify(home / "bucket").faults == []


def test_a_scheduler_that_is_not_there_is_named(command, home):
    (home / "small.toml").write_text('dask = "nowhere://127.0.0.1:1"\narms = ["bds"]')
    _, errors = command("sweep", "small.toml", status=2)
    assert "nextprobe: No Dask scheduler answers at nowhere://127.0.0.1:1" in errors
