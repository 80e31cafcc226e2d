"""Each history against its checksummed copy."""

import json
from collections.abc import Iterator
from contextlib import suppress
from itertools import zip_longest
from pathlib import Path

from nextprobe.core.errors import InputError
from nextprobe.tasks.audit.findings import RUN_AGAIN, Check, Findings, counted
from nextprobe.tasks.audit.history import NO_ROWS, History, UnreadableError
from nextprobe.tasks.storage import copies
from nextprobe.tasks.storage.mending import DAMAGED
from nextprobe.tasks.storage.store import Store

RESTORE = f"{RUN_AGAIN}, which restores it from its copy"
REDO = f"{RUN_AGAIN}, which sets it aside and runs its trials anew"


class Files:
    """A sweep's histories. Where one was edited, its copy stands in for it in the other checks."""

    def __init__(self, folder: Path, is_text: bool, found: Findings) -> None:
        self._store, self._is_text, self._found = Store(folder), is_text, found
        self._sources: dict[str, Path] = {}
        self.checked = 0

    def check(self) -> Iterator[History]:
        """Check every file, and yield the histories that can be read, one at a time."""
        found, folder = self._found, self._store.folder
        found.begin(Check.FILES)
        paths, kept = self._store.files(), copies.by_batch(folder)
        self.checked = len(paths) + sum(map(len, kept.values()))
        if bare := sum(path.stem not in kept for path in paths):
            found.note(
                f"No checksum vouches for {counted(bare, 'history file')}: there is no copy in "
                f"{copies.FOLDER}/."
            )
        for stray in sorted(set(self._store.histories.glob("[!._]*")) - set(paths)):
            what = f"{self._name(stray)} is no history, yet pandas would read it as one"
            found.fault(Check.FILES, "stray", what, "Move it elsewhere")
        if aside := len(list((folder / DAMAGED).glob("[!.]*"))):
            found.note(f"{DAMAGED}/ holds {counted(aside, 'file')}, set aside and not checked.")
        for path in paths:
            if history := self._check(path, kept.pop(path.stem, [])):
                yield history
        for batch, orphans in kept.items():
            what = f"{self._name(self._store.file_of(batch))} is gone"
            if self._intact(orphans):
                found.fault(Check.FILES, "gone", what, RESTORE)
            else:
                found.fault(Check.FILES, "lost", what, RUN_AGAIN)

    def again(self, name: str) -> History:
        """A history that `check` has yielded."""
        if history := self._parse(_read(self._sources[name]), name):
            return history
        raise InputError(f"{name} changed while it was checked. Wait for the sweep to end.")

    def _check(self, path: Path, kept: list[Path]) -> History | None:
        name, content, intact = self._name(path), _read(path), self._intact(kept)
        self._sources[name] = path
        if not kept or copies.vouch(kept, content):
            if not (history := self._parse(content, name)):
                remedy = f"Delete it{' and its copy' * bool(kept)}, and run the sweep again"
                self._found.fault(Check.FILES, "unreadable", f"{name} cannot be read", remedy)
            return history
        history = None
        with suppress(InputError):  # Its version number may be what was damaged.
            history = self._parse(content, name)
        written = self._parse(_read(intact), name) if intact else None
        if intact and written and history:
            what = f"{name} was edited: {next(_differences(history, written))}"
            self._found.fault(Check.FILES, "edited", what, RESTORE)
            self._sources[name] = intact
            return written
        if written:
            self._found.fault(Check.FILES, "damaged", f"{name} is damaged", RESTORE)
        else:
            self._found.fault(Check.FILES, "ruined", f"{name} is damaged, as is its copy", REDO)
        return None

    def _intact(self, kept: list[Path]) -> Path | None:
        whole = [copy for copy in kept if copies.vouch([copy], _read(copy))]
        for copy in kept:
            if copy not in whole:
                what = f"{self._name(copy)} does not match its checksum"
                self._found.fault(Check.FILES, "copy", what, RUN_AGAIN)
        return whole[0] if whole else None

    def _parse(self, content: bytes, name: str) -> History | None:
        try:
            return History(content, name, self._is_text)
        except UnreadableError:
            return None

    def _name(self, path: Path) -> str:
        return path.relative_to(self._store.folder).as_posix()


def _read(path: Path) -> bytes:
    """What is no file, such as a folder or a dead link, holds nothing."""
    return path.read_bytes() if path.is_file() else b""


def _differences(now: History, then: History) -> Iterator[str]:
    """Cells are compared as JSON, in which NaN equals NaN."""
    for key in then.rows | now.rows:
        ours, theirs = (h.table.take(h.rows.get(key, NO_ROWS)).to_pylist() for h in (now, then))
        by_number = {row["evaluation"]: row for row in ours}
        for written in theirs:
            where = f"{key}, evaluation {written['evaluation']}"
            if (row := by_number.get(written["evaluation"])) is None:
                yield f"{where} is gone"
                continue
            for column in row:
                if json.dumps(row[column]) != json.dumps(written[column]):
                    yield f"{where} has {column} = {row[column]!r}, not {written[column]!r}"
        if len(ours) > len(theirs):
            yield f"{key} has {counted(len(ours), 'evaluation')}, not {len(theirs)}"
    for record, original in zip_longest(now.records, then.records):
        if not (record and original):
            yield f"it has {counted(len(now.records), 'attempt')}, not {len(then.records)}"
            return
        for column in original.summary | record.summary:
            value, was = record.summary.get(column), original.summary.get(column)
            if json.dumps(value) != json.dumps(was):
                yield f"the summary of {original.key} has {column} = {value!r}, not {was!r}"
    yield "its bytes differ from its copy's, though its values do not"
