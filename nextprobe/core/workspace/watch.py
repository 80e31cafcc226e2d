"""Which files have been touched, as Linux's inotify tells it. To ask each file of a large project
would take longer than a quick evaluation."""

import os
import struct
import sys
from contextlib import suppress

from nextprobe.core.child.linux import libc

# Written, closed after writing, given other attributes, moved, made or deleted.
CHANGES, NO_FOLLOW, OVERFLOW, LOST = 0x3CE, 0x2000000, 0x4000, 0x8000
EVENT = struct.Struct("iIII")


class Watch:
    """Each file is watched itself, so a write through another link to it is seen too. `lost` has
    the paths whose file has gone, even if another has taken its place."""

    def __init__(self) -> None:
        flags = os.O_NONBLOCK | os.O_CLOEXEC
        self._handle = libc.inotify_init1(flags) if sys.platform == "linux" else -1
        self._paths: dict[int, str] = {}
        self._touched: set[str] = set()
        self.lost: set[str] = set()

    def add(self, path: str) -> None:
        """Past the system's limit, all watches are given up."""
        if self._handle >= 0:
            number = libc.inotify_add_watch(self._handle, os.fsencode(path), CHANGES | NO_FOLLOW)
            self._paths[number] = path
            if number < 0:
                self.close()

    def touched(self) -> set[str] | None:
        """Since `forget`. None if it is not known."""
        with suppress(BlockingIOError):
            while self._handle >= 0:
                self._note(os.read(self._handle, 1 << 16))
        return self._touched if self._handle >= 0 else None

    def forget(self) -> None:
        """Count from now on."""
        self.touched()
        self._touched, self.lost = set(), set()

    def close(self) -> None:
        """Stop watching."""
        if self._handle >= 0:
            os.close(self._handle)
        self._handle = -1

    def _note(self, events: bytes) -> None:
        end = 0
        while end < len(events):
            number, kind, _, size = EVENT.unpack_from(events, end)
            end += EVENT.size + size
            name = os.fsdecode(events[end - size : end].rstrip(b"\0"))
            if kind & OVERFLOW:
                self.close()
            elif kind & LOST:
                self.lost.add(self._paths.pop(number))
            elif path := self._paths.get(number):
                self._touched.add(f"{path}/{name}" if name else path)
