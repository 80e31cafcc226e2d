"""The processes below this one. It imports nothing of ours, so that a sandbox can load it."""

import ctypes
import os
import resource
import signal
import sys
import time
from contextlib import suppress

DEATH_SIGNAL, DUMPABLE, SUBREAPER = 1, 4, 36


def control(option: int, value: int) -> None:
    """Set one of Linux's options for this process."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, value, 0, 0, 0)


def descendants() -> dict[int, int]:
    """The memory of each process below this one. Orphans come to a subreaper, so none gets away."""
    children: dict[int, list[tuple[int, int]]] = {}
    with suppress(OSError):
        for name in filter(str.isdigit, os.listdir("/proc")):  # noqa: PTH208
            with suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as stat:  # noqa: PTH123
                fields = stat.read().rpartition(b")")[2].split()
                memory = int(fields[21]) * resource.getpagesize()
                children.setdefault(int(fields[1]), []).append((int(name), memory))
    found, waiting = {}, [os.getpid()]
    while waiting:
        for pid, memory in children.pop(waiting.pop(), ()):
            found[pid] = memory
            waiting.append(pid)
    return found


def end_descendants() -> None:
    """Kill them all, and wait for them. Whole groups go at once, however fast they fork."""
    with suppress(ChildProcessError):
        while True:
            if not os.waitpid(-1, os.WNOHANG)[0]:
                for pid in descendants():
                    for kill in (os.kill, os.killpg):
                        with suppress(OSError):
                            kill(pid, signal.SIGKILL)
                time.sleep(0.001)
