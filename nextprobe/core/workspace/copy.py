"""A private copy of a folder, which is used again and again."""

import os
import shutil
import stat
import tempfile
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from nextprobe.core.errors import InputError
from nextprobe.core.workspace.survey import Stamp, differences, stamp, stamps, walk
from nextprobe.core.workspace.watch import Watch

LARGEST = 2_000_000_000


class Copy:
    """It lies at the folder's own path below `mirror`. It lacks what is `left_out`, and has links
    to what is `shared`. Links around it make paths such as ../data work."""

    def __init__(
        self, folder: Path, mirror: Path, left_out: Collection[Path], shared: Collection[Path]
    ) -> None:
        self.path = mirror / folder.relative_to("/")
        self._folder, self._mirror = folder, mirror
        self._left_out, self._shared = set(map(str, left_out)), set(map(str, shared))
        self._stamps: dict[str, Stamp] = {}
        self.path.mkdir(parents=True)
        self._watch = Watch()
        for above in folder.parents:
            with suppress(OSError):
                for other in set(above.iterdir()) - {folder, *folder.parents}:
                    (mirror / other.relative_to("/")).symlink_to(other)
        for original in folder.iterdir():
            self._restore(original)
        self._watch.add(str(self.path))
        self._watch.forget()

    def close(self) -> None:
        """The files are the caller's to remove."""
        self._watch.close()

    def changes(self) -> list[Path]:
        """What is new, changed or gone in the copy."""
        self.path.chmod(0o700)
        if (touched := self._watch.touched()) is None:
            return differences(self._stamps, stamps(self.path))
        before, after = {}, {}
        for name in touched - {str(self.path)}:
            if name in self._stamps:
                before[name] = () if name in self._watch.lost else self._stamps[name]
            with suppress(OSError):
                after[name] = stamp(os.lstat(name))
        return differences(before, after)

    def written(self) -> dict[str, Stamp]:
        """The stamps of the changes, and of what is in them. What is gone has an empty one."""
        found: dict[str, Stamp] = {}
        for path in self.changes():
            found[str(path)] = stamp(path.lstat()) if os.path.lexists(path) else ()
            found |= {} if path.is_symlink() else stamps(path)
        return found

    def strays(self) -> list[Path]:
        """What was written beside the copy, or above it."""
        above = [path for path in self.path.parents if path.is_relative_to(self._mirror)]
        beside = {other for path in above for other in path.iterdir() if not other.is_symlink()}
        return list(beside - {self.path, *above})

    def undo(self, changes: list[Path]) -> None:
        """Make these as they are in the folder."""
        for path in changes:
            with tempfile.TemporaryDirectory(dir=self._mirror, ignore_cleanup_errors=True) as gone:
                if not path.is_symlink() and path.is_dir():
                    path.chmod(0o700)
                with suppress(FileNotFoundError):
                    path.rename(Path(gone, "it"))
            if self._stamps.pop(str(path), None):
                self._restore(self._folder / path.relative_to(self.path))
        self._watch.forget()

    def _restore(self, top: Path) -> None:
        self._new: list[str] = []
        with suppress(FileNotFoundError, PermissionError):
            if self._copy(str(top)):
                walk(top, lambda entry: self._copy(entry.path))
        for name in self._new:  # Only now, or the copying would flood the watch.
            self._watch.add(name)

    def _copy(self, original: str) -> bool:
        """Whether it is a folder, whose content is still to copy."""
        mode, copy = os.lstat(original).st_mode, Path(f"{self._mirror}{original}")
        if original in self._left_out:
            return False
        if original in self._shared:
            copy.symlink_to(original)
        elif stat.S_ISLNK(mode):
            target = Path(original).readlink()
            is_inside = target.is_relative_to(self._folder)
            copy.symlink_to(os.path.relpath(target, Path(original).parent) if is_inside else target)
        elif stat.S_ISDIR(mode):
            copy.mkdir()
        elif stat.S_ISREG(mode) and os.access(original, os.R_OK):
            try:
                shutil.copy2(original, copy)
            except OSError as error:  # A walk would pass over it, and leave a part of the file.
                raise InputError(f"Cannot copy {original} to {copy}: {error.strerror}.") from None
        else:
            return False
        self._stamps[str(copy)] = stamp(copy.lstat())
        self._new.append(str(copy))
        return stat.S_ISDIR(mode) and original not in self._shared


def is_small(folder: Path, uncopied: Collection[Path]) -> bool:
    """Whether a folder may be copied for each worker."""
    size, skipped = 0, set(map(str, uncopied))

    def add(entry: os.DirEntry[str]) -> bool:
        nonlocal size
        size += 0 if entry.path in skipped else entry.stat(follow_symlinks=False).st_size
        return size <= LARGEST and entry.path not in skipped

    walk(folder, add)
    return size <= LARGEST
