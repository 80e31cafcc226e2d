"""Before a sweep resumes, put its histories right. What is damaged is set aside, never deleted."""

import uuid
from contextlib import suppress
from pathlib import Path

from nextprobe.core.files import write_whole
from nextprobe.core.migrations import Migrations
from nextprobe.tasks.setup.manifest import COPIES
from nextprobe.tasks.storage.attempts import Key, key_of
from nextprobe.tasks.storage.store import CHECKSUMS, DamagedError, Store, matches, read

DAMAGED = "damaged"


def _keep_histories_once(store: Store) -> Store:
    """Each copy mends its history if it can, and gives way to its checksum."""
    for history, own in store.checksums().items():
        for copy in [path for path in own if path.parent.name == COPIES]:
            write_whole(store.folder / CHECKSUMS / f"{copy.stem}.sha256", b"")
            if not matches(copy, [copy]):
                _set_aside(store, copy)
            elif not matches(history, own):
                _set_aside(store, history)
                write_whole(history, copy.read_bytes())
            copy.unlink(missing_ok=True)
    return store


# Of the folder as a whole. The manifest takes the new version last, so a step may be made twice.
MIGRATIONS = Migrations(_keep_histories_once)


def mend(store: Store) -> list[str]:
    """Set aside each history that is not as written, so that its trials run again. An agent or a
    text search then goes on from its journal, and pays for nothing twice. Say what was done."""
    for path in store.files():
        with suppress(DamagedError):
            read(path, [])  # One from a newer version is refused before anything is moved.
    _set_aside(store, *store.strays())
    notes, seen, checksums = [], set[Key](), store.checksums()
    # Those with a checksum come first, so that of two files with the same attempts they stay.
    for path in dict.fromkeys([*checksums, *store.files()]):
        own = checksums.get(path, [])
        if (keys := _attempts(path, own)) is None or keys & seen:
            what = "doubles another" if keys else "is damaged or gone, so its trials run again"
            notes.append(f"{path.name} {what}." + f" It is kept in {DAMAGED}/." * path.exists())
            _set_aside(store, path, *own)
            continue
        seen |= keys
        if not own:
            store.add_checksum(path)
    return notes


def _attempts(path: Path, checksums: list[Path]) -> set[Key] | None:
    """The attempts in a history; None if it cannot be trusted."""
    if not checksums or matches(path, checksums):
        with suppress(DamagedError):  # Rows are read only where no checksum speaks for them.
            return set(map(key_of, read(path, [] if checksums else None).summaries))
    return None


def _set_aside(store: Store, *paths: Path) -> None:
    for path in filter(Path.exists, paths):
        (store.folder / DAMAGED).mkdir(exist_ok=True)
        path.rename(store.folder / DAMAGED / f"{path.name}.{uuid.uuid4().hex[:8]}")
