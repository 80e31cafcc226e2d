"""Starting a harness's program in the sandbox, with none of the user's files or variables."""

import functools
import shutil
import signal
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from nextprobe.core.errors import InputError
from nextprobe.core.excerpts import tidy
from nextprobe.core.sandbox.box import Sandbox, Session
from nextprobe.core.sandbox.process import Process, SandboxFailure
from nextprobe.solvers.agent.harness.program import NEVER_SECONDS

ASK_SECONDS = 120
LAST_LINES = 3
MOST_BYTES = 1 << 30  # Of output, and of any one file.
LAUNCHER = """
import os, subprocess

def launch(command, variables, prompt, is_asked):
    # Node.js ends if it may not read the system's settings for TLS, which loopback does not need.
    environment = {"PATH": os.environ["PATH"], "OPENSSL_CONF": os.devnull, **variables}
    output = subprocess.PIPE if is_asked else None
    words = prompt.encode(errors="replace")
    done = subprocess.run(command, env=environment, input=words, stdout=output)
    return done.returncode, (done.stdout or b"").decode(errors="replace")
"""


class Visit:
    """One start of a program. Once it `has_ended`, `ending` says how, and `failed` whether badly.
    `answer` is the standard output of one that `is_asked`."""

    def __init__(self, process: Process, *orders: object) -> None:
        self._process = process
        self._thread = threading.Thread(target=self._attend, args=orders, daemon=True)
        self.ending, self.failed, self.answer = "", True, ""
        self._thread.start()

    def has_ended(self) -> bool:
        """Without waiting."""
        return not self._thread.is_alive()

    def wait(self) -> None:
        """Until it has ended."""
        self._thread.join()

    def last_words(self) -> str:
        """The end of what it printed."""
        return tidy(" ".join(self._process.output.strip().splitlines()[-LAST_LINES:])).rstrip(".")

    def _attend(self, *orders: object) -> None:
        try:
            self._process.load(LAUNCHER)
            code, self.answer = self._process.call("launch", *orders)
        except SandboxFailure as failure:
            self.ending = f"a failure: {tidy(str(failure).splitlines()[-1]).rstrip('.')}"
        else:
            self.failed, self.ending = bool(code), f"status {code}"
            if code < 0:
                self.ending = f"signal {-code} ({signal.strsignal(-code)})"


class Room:
    """A program's sandbox, with an empty working folder and a `home` that lasts between starts."""

    def __init__(self, executable: Path, home: Path, session: Session) -> None:
        self.home, self._executable, self._session = home, executable, session

    @contextmanager
    def start(
        self,
        arguments: Sequence[str],
        variables: Mapping[str, str],
        prompt: str,
        *,
        is_asked: bool = False,
    ) -> Iterator[Visit]:
        """The program and all that it starts end with the block."""
        command = [str(self._executable), *arguments]
        environment = dict.fromkeys(("HOME", "TMPDIR"), str(self.home)) | dict(variables)
        with self._session.process() as process:
            visit = Visit(process, command, environment, prompt, is_asked)
            try:
                yield visit
            finally:
                if not visit.has_ended():
                    process.interrupt()
                visit.wait()


@contextmanager
def open_room(
    executable: Path,
    ports: Sequence[int] = (),
    hidden: Sequence[Path] = (),
    seconds: float = NEVER_SECONDS,
) -> Iterator[Room]:
    """`executable` lies in npm's `node_modules/.bin`, and may need Node.js from the PATH."""
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        home = Path(folder).resolve()
        box = Sandbox(
            time_limit=seconds,
            memory_limit=None,  # JavaScript engines reserve far more than they use.
            output_limit=MOST_BYTES,
            disk_limit=MOST_BYTES,
            libraries=(),
            readable=[executable.parents[1], executable, *filter(None, [shutil.which("node")])],
            writable=[home],
            hidden=hidden,
            ports=ports,
        )
        with box.session() as session:
            yield Room(executable, home, session)


@functools.cache
def ask(executable: Path, *arguments: str) -> str:
    """What a program prints about itself."""
    with (
        open_room(executable, seconds=ASK_SECONDS) as room,
        room.start(arguments, {}, "", is_asked=True) as visit,
    ):
        visit.wait()
    if visit.failed:
        cause = visit.last_words() or visit.ending
        raise InputError(f"{executable} does not run in the sandbox ({cause}). Install it again.")
    return visit.answer
