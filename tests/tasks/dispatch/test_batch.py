import pytest

from nextprobe.tasks.dispatch.batch import Batch
from nextprobe.tasks.dispatch.pool import Pool
from nextprobe.tasks.storage.attempts import Key
from nextprobe.tasks.storage.location import locate
from nextprobe.tasks.storage.store import Store
from nextprobe.tasks.suites.numeric.columns import NumericSummary

USERS_CODE = """
    import resource, signal, time
    from pathlib import Path

    def waits(fun, x0, budget):
        Path(__file__).with_name("waiting").touch()
        time.sleep(600)

    def fills_the_disk(fun, x0, budget):
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))
        for k in range(budget):
            try:
                fun(x0 + k)
            except Exception:
                pass
"""


@pytest.fixture
def prepared(forked_workers, planned, user_module, tmp_path):
    module, pool = user_module(USERS_CODE), Pool(tmp_path)

    def prepare(solver):
        manifest = planned(arms=["bds", f"{module}:{solver}", "powell"], names=["ROSENBR"])
        manifest.save(tmp_path)
        batch = Batch(str(tmp_path), [Key(trial, 1) for trial in manifest.trials()], 600)
        return batch, locate(str(tmp_path)), pool

    with pool.running(1):
        yield prepare


def test_a_batch_that_is_handed_out_again_runs_nothing_twice(prepared, tmp_path):
    arguments = prepared("waits")
    stopped = Batch.run(*arguments, is_wanted=lambda: not (tmp_path / "waiting").exists())
    again = Batch.run(*arguments)
    assert sorted(row["status"] for row in again) == ["completed", "interrupted"]
    assert str(Store(tmp_path).recover(NumericSummary)) == str(again) == str(stopped)


def test_a_disk_that_takes_no_more_fails_the_run_and_not_the_trial(prepared, tmp_path):
    with pytest.raises(OSError, match="too large"):
        Batch.run(*prepared("fills_the_disk"))
    statuses = sorted(row["status"] for row in Store(tmp_path).recover(NumericSummary))
    assert statuses == ["completed", "interrupted"]
