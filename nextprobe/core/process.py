"""Child processes that end with their parent, however it ends, and take their own children along.

Each has a supervisor, which leads its process group and waits on a pipe from the parent. On Linux
orphans come to the supervisor, so not even a process in a session of its own gets away. Being a
process, the supervisor works while the child is stuck in C.
"""

import atexit
import gc
import io
import os
import pkgutil
import resource
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from typing import IO, NoReturn

from nextprobe.core.sandbox.tree import DEATH_SIGNAL, SUBREAPER, control, end_descendants
from nextprobe.core.secrets import Secrets

END_SECONDS, LONGEST_LINE = 10, 1 << 20


class Child:
    """Runs `target`, a "module:function", on text arguments in a fresh interpreter."""

    def __init__(
        self,
        target: str,
        *arguments: str,
        environment: Mapping[str, str],
        withheld: Collection[str] = (),
        inherit: Sequence[int] = (),
        output: IO[bytes] | int | None = None,
        errors: IO[bytes] | int | None = None,
    ) -> None:
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-u", "-m", __name__, target, *arguments],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=errors or (output and subprocess.STDOUT),
            env={k: v for k, v in {**os.environ, **environment}.items() if k not in withheld},
            pass_fds=inherit,
            start_new_session=True,
        )
        self._lock = threading.Lock()

    def kill(self) -> None:
        """End the child and all that it started, and wait for it."""
        assert self.process.stdin
        with self._lock:
            if self.process.stdin.closed:
                return
            # Closing is not enough: a fork of this process may hold the pipe too.
            with suppress(OSError, subprocess.TimeoutExpired), self.process.stdin as pipe:
                pipe.write(b"!")
                self.process.wait(END_SECONDS)
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()

    def ending(self) -> str | None:
        """How the child ended, in words; None while it runs."""
        code = self.process.poll()
        return None if code is None else ending(code)


def ending(code: int) -> str:
    """An exit code in words."""
    return f"signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"status {code}"


def relay(stream: IO[bytes] | None, write: Callable[[str], object]) -> threading.Thread:
    """A running thread that passes on what a Child prints, line by line and without secrets."""

    def copy() -> None:
        assert isinstance(stream, io.RawIOBase)
        with io.BufferedReader(stream) as lines:
            while line := lines.readline(LONGEST_LINE):
                with suppress(OSError, ValueError):
                    write(secrets.redact(line.decode(errors="replace")))

    secrets, thread = Secrets(), threading.Thread(target=copy, daemon=True)
    thread.start()
    return thread


def collect_garbage_rarely() -> None:
    """Spare a process the seconds of searching large libraries for cycles, at import and exit."""
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)


def become(folder: str, *command: str) -> None:
    """A Child's target that turns it into another program, which the supervisor then watches."""
    os.chdir(folder)
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores them.
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvp(command[0], command)
    except OSError as error:
        sys.exit(f"cannot run {command[0]}: {error.strerror}")


def exit_like(status: int) -> NoReturn:
    """End as the process did that `os.wait` gave this status for."""
    if (code := os.waitstatus_to_exitcode(status)) < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with suppress(OSError):
            signal.signal(-code, signal.SIG_DFL)
        os.kill(os.getpid(), -code)
    os._exit(code)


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
    pkgutil.resolve_name(sys.argv[1])(*sys.argv[2:])
