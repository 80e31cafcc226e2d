"""The start of every Child. It forks, and stays behind as the supervisor, which leads the process
group and waits on a pipe from the parent. On Linux orphans come to the supervisor, so not even a
process in a session of its own gets away. Being a process, it works while the child is stuck in C.
"""

import atexit
import gc
import importlib
import os
import signal
import sys
import threading
from contextlib import suppress
from typing import NoReturn

from .linux import DEATH_SIGNAL, SUBREAPER, control, end_descendants, exit_like


def collect_garbage_rarely() -> None:
    """Spare a process the seconds of searching large libraries for cycles, at import and exit."""
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)


def _supervise(child: int) -> NoReturn:
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    for descriptor in map(int, os.listdir("/dev/fd")):  # noqa: PTH208
        if descriptor > 2:
            with suppress(OSError):
                os.close(descriptor)
    is_dismissed = threading.Event()

    def listen() -> None:
        os.read(0, 1)
        is_dismissed.set()
        with suppress(OSError):
            os.kill(child, signal.SIGKILL)

    threading.Thread(target=listen, daemon=True).start()
    while (ended := os.wait())[0] != child:
        pass
    end_descendants()
    if is_dismissed.is_set():
        os.killpg(0, signal.SIGKILL)
    exit_like(ended[1])


if __name__ == "__main__":
    control(SUBREAPER, 1)
    if forked := os.fork():
        _supervise(forked)
    control(DEATH_SIGNAL, signal.SIGKILL)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    collect_garbage_rarely()
    module, _, function = sys.argv[1].partition(":")
    getattr(importlib.import_module(module), function)(*sys.argv[2:])
