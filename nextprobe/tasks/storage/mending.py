"""Before a sweep resumes, put its histories right. What is damaged is set aside, never deleted."""

import uuid
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from nextprobe.core.files import write_whole
from nextprobe.tasks.storage import copies
from nextprobe.tasks.storage.store import ATTEMPT, DamagedError, Store, footer

DAMAGED = "damaged"


def mend(store: Store) -> list[str]:
    """Restore each history from its copy and each copy from its history; say what was done."""
    held = copies.by_batch(store.folder)
    for path in store.files():
        with suppress(DamagedError):
            footer(path)  # One from a newer version is refused before anything is moved.
    # pandas would take any other file there for a part of the data set.
    _set_aside(store, *set(store.histories.glob("[!._]*")) - set(store.files()))
    # Those with a copy come first, so that of two files with the same attempts they stay.
    batches = dict.fromkeys([*held, *(path.stem for path in store.files())])
    notes, seen = [], set[tuple[object, ...]]()
    for batch in batches:
        path, own = store.file_of(batch), held.get(batch, [])
        if _restore(path, own):
            notes.append(f"{path.name} was damaged or missing, and is restored from its copy.")
        keys = _attempts(path, own)
        if keys is None or keys & seen:
            _set_aside(store, path, *own)
            what = "is beyond repair; its trials run again" if keys is None else "doubles another"
            notes.append(f"{path.name} {what}. It is kept in {DAMAGED}/.")
            continue
        seen |= keys
        _set_aside(store, *(copy for copy in own if copies.intact([copy]) is None))
        if not copies.path_for(store.folder, batch, content := path.read_bytes()).exists():
            copies.keep(store.folder, batch, content)
    return notes


def _restore(path: Path, own: list[Path]) -> bool:
    if path.exists() and copies.vouch(own, path.read_bytes()):
        return False
    if (content := copies.intact(own)) is None:
        return False
    _set_aside(Store(path.parents[1]), path)
    write_whole(path, content)
    return True


def _attempts(path: Path, own: list[Path]) -> set[tuple[object, ...]] | None:
    """The keys of the attempts in a history; None if it cannot be trusted."""
    if not path.exists() or (own and not copies.vouch(own, path.read_bytes())):
        return None
    try:
        if not own:  # No checksum speaks for its rows.
            pq.read_table(path)
        return {tuple(summary[column] for column in ATTEMPT) for summary in footer(path)}
    except (DamagedError, pa.ArrowException, OSError):
        return None


def _set_aside(store: Store, *paths: Path) -> None:
    for path in filter(Path.exists, paths):
        (store.folder / DAMAGED).mkdir(exist_ok=True)
        path.rename(store.folder / DAMAGED / f"{path.name}.{uuid.uuid4().hex[:8]}")
