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
        self.stamps: dict[str, Stamp] = {}
        self.path.mkdir(parents=True)
        for above in folder.parents:
            with suppress(OSError):
                for other in set(above.iterdir()) - {folder, *folder.parents}:
                    (mirror / other.relative_to("/")).symlink_to(other)
        for original in folder.iterdir():
            self._restore(original)

    def changes(self) -> list[Path]:
        """What is new, changed or gone in the copy."""
        self.path.chmod(0o700)
        return differences(self.stamps, stamps(self.path))

    def strays(self) -> list[Path]:
        """What was written beside the copy, or above it."""
        above = [path for path in self.path.parents if path.is_relative_to(self._mirror)]
        beside = {other for path in above for other in path.iterdir() if not other.is_symlink()}
        return list(beside - {self.path, *above})

    def undo(self, changes: list[Path]) -> None:
        """Make these as they are in the folder."""
        for path in changes:
            with tempfile.TemporaryDirectory(dir=self._mirror, ignore_cleanup_errors=True) as gone:
                if path.is_dir() and not path.is_symlink():
                    path.chmod(0o700)
                with suppress(FileNotFoundError):
                    path.rename(Path(gone, "it"))
            if self.stamps.pop(str(path), None):
                self._restore(self._folder / path.relative_to(self.path))

    def _restore(self, top: Path) -> None:
        with suppress(FileNotFoundError, PermissionError):
            if self._copy(str(top)) and not top.is_symlink():
                walk(top, lambda entry: self._copy(entry.path))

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
        self.stamps[str(copy)] = stamp(copy.lstat())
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
