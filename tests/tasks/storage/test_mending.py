import shutil

import pandas as pd
import pyarrow.parquet as pq
import pytest

from nextprobe.core.errors import InputError
from nextprobe.tasks.audit import verify
from nextprobe.tasks.dispatch import planning
from nextprobe.tasks.storage.mending import mend
from tests.tasks.sweeps import resume

HARM = {
    "cut": lambda path, at: path.write_bytes(path.read_bytes()[:at]),
    "changed": lambda path, at: path.write_bytes(
        (old := path.read_bytes())[:at] + bytes([old[at] ^ 1]) + old[at + 1 :]
    ),
    "deleted": lambda path, _: path.unlink(),
    "backed up": lambda path, _: shutil.copy(path, path.parents[1] / "histories/x.parquet.bak"),
    "doubled": lambda path, _: shutil.copy(path, path.with_name(f"copy of {path.name}")),
}


def stored(folder):
    paths = *folder.glob("histories/*"), *folder.glob("checksums/*")
    return {path.name: path.read_bytes() for path in paths}


def evaluations(folder):
    rows = pd.read_parquet(folder / "histories")
    return rows.sort_values(["arm", "problem", "evaluation"], ignore_index=True)


@pytest.mark.parametrize(
    ("harm", "at"), [*((harm, 700) for harm in HARM), ("cut", 0), ("changed", 0), ("changed", -9)]
)
def test_harm_to_a_history_is_undone_by_running_only_its_trials(planned, run_here, harm, at):
    store = run_here(manifest := planned(names=["BEALE"], budget_factor=3, features=["noisy"]))
    before, history = evaluations(store.folder), store.files()[0]
    lost = tuple(pd.read_parquet(history).iloc[0][["arm", "problem", "repetition"]])
    HARM[harm](history, at)
    assert verify(store.folder, 0).faults
    _, made = resume(manifest, store.folder)
    assert [key.trial for key in made] == [lost] * (harm in ("cut", "changed", "deleted"))
    pd.testing.assert_frame_equal(evaluations(store.folder), before)
    assert len(list(store.folder.glob("damaged/*.parquet.*"))) == (harm != "deleted")
    assert (verify(store.folder, 0).faults, mend(store)) == ([], [])


def test_a_history_is_stored_once_and_a_lost_checksum_is_made_again(planned, run_here):
    store = run_here(planned())
    assert [path.name for path in store.folder.glob("copies/*")] == ["manifest.json"]
    before = stored(store.folder)
    min(store.folder.glob("checksums/*")).unlink()
    assert (mend(store), stored(store.folder)) == ([], before)


def test_a_newer_history_is_refused_and_not_taken_for_damage(planned, run_here):
    store = run_here(planned())
    table = pq.read_table(path := store.files()[0])
    newer = table.schema.metadata | {b"nextprobe.format": b"99"}
    pq.write_table(table.replace_schema_metadata(newer), path)
    before = stored(store.folder)
    with pytest.raises(InputError, match="newer nextprobe"):
        mend(store)
    assert stored(store.folder) == before


@pytest.mark.parametrize("harm", ["cut", "deleted", "changed"])
def test_a_damaged_manifest_is_restored(planned, run_here, harm):
    folder = run_here(manifest := planned()).folder
    HARM[harm](folder / "manifest.json", 30)
    with planning.claim(planned(), folder) as held:
        assert held == manifest
    assert verify(folder).faults == []
