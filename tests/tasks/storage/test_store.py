import math
import shutil

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nextprobe.core.errors import InputError
from nextprobe.tasks.setup.manifest import Trial
from nextprobe.tasks.storage import spool
from nextprobe.tasks.storage.attempts import Key
from nextprobe.tasks.storage.store import Store
from nextprobe.tasks.suites.numeric.columns import NumericSummary


def attempt(store, values, number=1, status="completed"):
    path = spool.begin(store.spools, Key(Trial("arm", "problem", 0), number), budget=10)
    with spool.Spool(path) as record:
        for value in values:
            fields = {"elapsed": 1.0, "seconds": 0.25, "tool": "t", "call": 0}
            record.write("evaluation", x=[value], observed=value, clean=value, **fields)
        if status:
            record.write("end", status=status, wall_seconds=2.0)
    return path


@given(st.lists(st.floats(), min_size=1, max_size=5))
def test_every_float_comes_back_exactly(tmp_path_factory, values):
    store = Store(tmp_path_factory.mktemp("store"))
    attempt(store, values)
    store.recover(NumericSummary)
    history = pd.read_parquet(store.folder / "histories")
    np.testing.assert_array_equal(history["clean"], values)
    np.testing.assert_array_equal(np.concatenate(history["x"]), values)


def test_a_spool_cut_anywhere_gives_its_whole_lines(tmp_path):
    path = attempt(Store(tmp_path), [3.0, 2.0, 1.0], status=None)
    content = path.read_bytes()
    for length in range(len(content) + 1):
        path.write_bytes(content[:length])
        with spool.Spool(path) as record:
            record.write("end", status="crashed")
        whole, read = content[:length].count(b"}]"), spool.read(path)
        if whole:
            notes, evaluations = read
            assert [row["clean"] for row in evaluations] == [3.0, 2.0, 1.0][: whole - 1]
            assert notes["status"] == "crashed"
        else:
            assert read is None


def test_the_latest_ended_attempt_is_selected_not_the_best(tmp_path, planned):
    planned().save(tmp_path)
    store = Store(tmp_path)
    attempt(store, [5.0, 0.0], 1, "error")
    attempt(store, [5.0, math.nan, 4.0], 2)
    attempt(store, [5.0, -1.0], 3, None)
    store.recover(NumericSummary)
    trials = store.trials()
    assert list(trials["status"]) == ["error", "completed", "interrupted"]
    assert list(trials["selected"]) == [False, True, False]
    assert list(trials.loc[1, ["best", "objective_seconds", "solver_seconds"]]) == [4, 0.75, 1.25]


def test_a_kill_between_sealing_and_clearing_doubles_nothing(tmp_path):
    store = Store(tmp_path)
    path = attempt(store, [2.0, 1.0])
    shutil.copy(path, tmp_path / "copy")
    store.recover(NumericSummary)
    shutil.move(tmp_path / "copy", path)
    assert len(store.recover(NumericSummary)) == 1
    assert sum(map(len, store.scan("clean"))) == 2
    assert not path.exists()


def test_a_truncated_file_is_named(tmp_path):
    store = Store(tmp_path)
    attempt(store, [1.0])
    store.recover(NumericSummary)
    [part] = (tmp_path / "histories").iterdir()
    part.write_bytes(part.read_bytes()[:100])
    with pytest.raises(InputError, match=f"{part.name} is damaged"):
        store.recover(NumericSummary)
