"""The user's file whose text is optimized. It is only ever read."""

import codecs
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from nextprobe.core.errors import InputError

LARGEST_FILE = 1_000_000


@dataclass(frozen=True)
class TextFile:
    """`text` has the file's own line ends, and is None for a run without a seed. Every version is
    written with the file's byte order mark, if any, and is executable if the file is."""

    path: Path
    text: str | None = None
    encoding: str = "utf-8"
    is_executable: bool = False

    @classmethod
    def read(cls, path: Path) -> Self:
        """The file as it is now."""
        if not path.is_file():
            raise InputError(
                f"There is no file {str(path)!r}. Give the file to improve, or have the first "
                "version written with --seedless and --objective."
            )
        if path.stat().st_size > LARGEST_FILE:
            raise InputError(f"{path} is over {LARGEST_FILE:,} bytes; optimize a part of it.")
        content = path.read_bytes()
        encoding = "utf-8-sig" if content.startswith(codecs.BOM_UTF8) else "utf-8"
        with suppress(UnicodeDecodeError):
            if b"\0" not in content:
                return cls(path, content.decode(encoding), encoding, os.access(path, os.X_OK))
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8.")

    def is_at(self, other: Path) -> bool:
        """Whether another path leads to this file, by any kind of link."""
        with suppress(OSError):
            return self.path.samefile(other)
        return os.path.realpath(other) == os.path.realpath(self.path)

    def write(self, path: Path, text: str) -> None:
        """Put a version in a new file."""
        path.touch(0o777 if self.is_executable else 0o666, exist_ok=False)
        path.write_bytes(text.encode(self.encoding, errors="replace"))
