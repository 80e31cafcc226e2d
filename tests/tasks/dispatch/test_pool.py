import pandas as pd

from nextprobe.tasks.dispatch.pool import Pool
from nextprobe.tasks.storage import spool
from nextprobe.tasks.storage.attempts import Key
from nextprobe.tasks.storage.store import Store
from tests.tasks.sweeps import recover

USERS_CODE = """
    import os, re, signal, subprocess
    from pathlib import Path
    import threadpoolctl

    def hangs(fun, x0, budget):
        fun(x0 + 1)
        Path(__file__).with_name("pid").write_text(str(subprocess.Popen(["sleep", "600"]).pid))
        re.match("(a*)*b", "a" * 200)

    def dies(fun, x0, budget):
        fun(x0 + 1), fun(x0 + 2)
        os.kill(os.getpid(), signal.SIGKILL)

    def works(fun, x0, budget):
        print("threads:", {pool["num_threads"] for pool in threadpoolctl.threadpool_info()})
"""


def test_a_trial_that_hangs_or_dies_fails_alone_and_keeps_its_history(
    planned, user_module, tmp_path, eventually, is_gone
):
    module = user_module(USERS_CODE)
    arms = [{"name": name, "solver": f"{module}:{name}"} for name in ("dies", "works", "hangs")]
    manifest = planned(arms=arms, names=["ROSENBR"])
    manifest.save(tmp_path)
    store, pool = Store(tmp_path), Pool(tmp_path)
    with pool.running(1):
        for trial in manifest.trials():
            path = spool.begin(store.spools, key := Key(trial, 1), 100)
            pool.run(key, path, seconds=2 if trial.arm == "hangs" else 120)
    recover(manifest, store)
    trials = store.trials().set_index("arm")
    assert dict(trials["status"]) == {"hangs": "timeout", "dies": "crashed", "works": "completed"}
    assert "signal 9" in trials.loc["dies", "error"]
    kept = pd.read_parquet(tmp_path / "histories").groupby("arm").size()
    assert dict(kept) == {"hangs": 2, "dies": 3, "works": 1}
    assert (tmp_path / "workers.log").read_text() == "threads: {1}\n"
    assert eventually(lambda: is_gone(int((tmp_path / "pid").read_text())))
