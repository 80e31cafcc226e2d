"""Where state lives, and how files are written so that none is ever seen half done."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO


def home() -> Path:
    """The folder of local state: NEXTPROBE_HOME, or .nextprobe in the current folder."""
    return Path(os.environ.get("NEXTPROBE_HOME") or ".nextprobe").expanduser().resolve()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a hidden draft to write; it takes the place of `path` once it is whole and on disk."""
    draft = path.with_name(f".{uuid.uuid4().hex}.{path.name}")
    try:
        yield draft
        with draft.open("rb") as written:
            os.fsync(written.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_whole(path: Path, content: bytes) -> Path:
    """Write a file in one step, making its folder if need be."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as draft:
        draft.write_bytes(content)
    return path


def both_ends(file: IO[bytes], most: int) -> str:
    """A file's text, without its middle if it has over `most` bytes."""
    handle = file.fileno()
    if (size := os.fstat(handle).st_size) <= most:
        return os.pread(handle, most, 0).decode(errors="replace")
    head, tail = (os.pread(handle, most // 2, start) for start in (0, size - most // 2))
    return join_ends(head, tail, size - most)


def join_ends(head: bytes, tail: bytes, cut: int) -> str:
    """The text of what is left after `cut` bytes have gone from the middle."""
    # A cut word may be part of a key, which could no longer be recognized and masked.
    start, end = head.rsplit(None, 1)[:-1], tail.split(None, 1)[1:]
    note = f"[... about {cut:,} bytes cut ...]".encode()
    return b"\n".join([*start, note, *end]).decode(errors="replace")
