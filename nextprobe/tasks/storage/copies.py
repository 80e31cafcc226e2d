"""A second copy of each history, named by its checksum: it tells damage apart, and undoes it."""

import hashlib
from collections import defaultdict
from pathlib import Path

from nextprobe.core.files import write_whole

FOLDER = "copies"


def checksum(content: bytes) -> str:
    """Short, since it guards against accidents and slips, not against forgery."""
    return hashlib.sha256(content).hexdigest()[:16]


def path_for(folder: Path, batch: str, content: bytes) -> Path:
    """Where the copy of a batch's history lies, if this is what was written."""
    return folder / FOLDER / f"{batch}.{checksum(content)}.copy"


def keep(folder: Path, batch: str, content: bytes) -> Path:
    """Write a copy."""
    return write_whole(path_for(folder, batch, content), content)


def names(folder: Path, batch: str) -> list[str]:
    """A batch's copies, relative to the sweep's folder."""
    return [f"{FOLDER}/{path.name}" for path in (folder / FOLDER).glob(f"{batch}.*.copy")]


def by_batch(folder: Path) -> dict[str, list[Path]]:
    """The copies in a sweep's folder. A batch that a cluster ran twice has two."""
    found = defaultdict(list)
    for path in sorted((folder / FOLDER).glob("[!._]*.*.copy")):
        found[path.name.rsplit(".", 2)[0]].append(path)
    return dict(found)


def vouch(copies: list[Path], content: bytes) -> bool:
    """Whether one of these copies was made of this content. Its name is enough to tell."""
    ending = f".{checksum(content)}.copy"
    return any(copy.name.endswith(ending) for copy in copies)


def intact(copies: list[Path]) -> bytes | None:
    """The content of the first of these copies that is as it was written."""
    return next((content for c in copies if vouch([c], content := c.read_bytes())), None)
