"""SIGTERM, which is how a cluster takes a machine back. It interrupts a run as Ctrl-C does, and
is never the fault of the point or the trial under way."""

import faulthandler
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

NOTE = "journal.terminated"
BY_SIGTERM = (-signal.SIGTERM, 128 + signal.SIGTERM)
LAG_SECONDS = 1  # A scheduler signals a job's processes one after another.

_received = threading.Event()
_noting: list[Path] = []


class Terminated(KeyboardInterrupt):
    """This process got SIGTERM."""


@contextmanager
def interrupting() -> Iterator[None]:
    """Inside, SIGTERM raises Terminated in the main thread."""

    def interrupt(*_: object) -> None:
        if not _received.is_set():  # A second one must not cut the saving short.
            _received.set()
            raise Terminated

    if threading.current_thread() is not threading.main_thread():
        yield
        return
    earlier = signal.signal(signal.SIGTERM, interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, earlier)
        _received.clear()


def excuse(code: int | None) -> None:
    """Raise Terminated if a child's failure, with this exit code, came with our own SIGTERM."""
    if code and _received.wait(LAG_SECONDS if code in BY_SIGTERM else 0):
        raise Terminated


@contextmanager
def noting(folder: Path) -> Iterator[bool]:
    """Leave a note in a folder if SIGTERM ends this process inside the block, and yield whether
    there was one. It is written in C, so it works during a long call, and changes no handler."""
    path = folder / NOTE
    was_noted = path.is_file() and path.stat().st_size > 0
    if _noting or not hasattr(faulthandler, "register"):  # A process can keep only one.
        path.unlink(missing_ok=True)
        yield was_noted
        return
    with path.open("wb") as note:
        _noting.append(path)
        faulthandler.register(signal.SIGTERM, note, all_threads=True, chain=True)
        try:
            yield was_noted
        finally:
            _stop_noting()
            with suppress(OSError):
                path.unlink()


def _stop_noting() -> None:
    if _noting:
        faulthandler.unregister(signal.SIGTERM)
        _noting.clear()


def _in_fork() -> None:
    """An objective's own workers are often ended by SIGTERM, which is no news of this process."""
    _stop_noting()
    if getattr(signal.getsignal(signal.SIGTERM), "__module__", None) == __name__:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_in_fork)
