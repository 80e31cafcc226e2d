import shutil

import pandas as pd
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nextprobe.core.errors import InputError
from nextprobe.tasks.audit import verify
from nextprobe.tasks.dispatch import planning
from nextprobe.tasks.dispatch.schedule import Schedule
from nextprobe.tasks.storage.mending import mend
from nextprobe.tasks.storage.store import Store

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
    return {
        p.name: p.read_bytes() for top in ("histories", "copies") for p in folder.glob(f"{top}/*")
    }


def test_harm_to_any_one_file_is_undone(planned, run_here, tmp_path_factory):
    sound = run_here(planned()).folder

    @given(st.sampled_from(["histories", "copies"]), st.sampled_from([*HARM]), st.integers(0, 1500))
    def check(top, harm, at):
        folder = shutil.copytree(sound, tmp_path_factory.mktemp("harm") / "sweep")
        HARM[harm](min(folder.glob(f"{top}/*.[pc]*")), at)
        mend(Store(folder))
        assert stored(folder) == stored(sound)
        assert mend(Store(folder)) == []

    check()


def test_with_both_copies_gone_only_their_trials_run_again(planned, run_here):
    store = run_here(manifest := planned())
    history = store.files()[0]
    lost = pd.read_parquet(history).iloc[0]
    for path in store.folder.glob(f"*/{history.stem}.*"):
        HARM["cut"](path, 99)
    [note] = mend(store)
    assert "beyond repair" in note
    [trial] = Schedule(manifest, store.recover()).waiting()
    assert (trial.arm, trial.problem) == (lost["arm"], lost["problem"])
    assert len(list((store.folder / "damaged").iterdir())) == 2


def test_a_newer_history_is_refused_and_not_taken_for_damage(planned, run_here):
    store = run_here(planned())
    table = pq.read_table(path := store.files()[0])
    newer = table.schema.metadata | {b"nextprobe.format": b"99"}
    pq.write_table(table.replace_schema_metadata(newer), path)
    before = stored(store.folder)
    with pytest.raises(InputError, match="Upgrade nextprobe"):
        mend(store)
    assert stored(store.folder) == before


@pytest.mark.parametrize("harm", ["cut", "deleted", "changed"])
def test_a_damaged_manifest_is_restored(planned, run_here, harm):
    folder = run_here(manifest := planned()).folder
    HARM[harm](folder / "manifest.json", 30)
    with planning.claim(planned(), folder) as held:
        assert held == manifest
    assert verify(folder).faults == []
