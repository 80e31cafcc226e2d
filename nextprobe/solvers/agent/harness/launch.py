"""Starting a harness's program in the sandbox, with none of the user's files or variables."""

import functools
import shutil
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from nextprobe.core.errors import InputError
from nextprobe.core.excerpts import tidy
from nextprobe.core.process import ending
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


class Exit(NamedTuple):
    """`ending` says how a program ended, and `last_words` are the end of what it printed. `answer`
    is the standard output of one that `is_asked`."""

    failed: bool
    ending: str
    last_words: str
    answer: str


def _attend(process: Process, *orders: object) -> Exit:
    try:
        code, answer = process.load(LAUNCHER).call("launch", *orders)
        how = ending(code)
    except SandboxFailure as failure:
        code, answer = 1, ""
        how = f"a failure: {tidy(str(failure).splitlines()[-1]).rstrip('.')}"
    last_lines = process.output.strip().splitlines()[-LAST_LINES:]
    return Exit(bool(code), how, tidy(" ".join(last_lines)).rstrip("."), answer)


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
    ) -> Iterator[Future[Exit]]:
        """The program and all that it starts end with the block."""
        command = [str(self._executable), *arguments]
        environment = dict.fromkeys(("HOME", "TMPDIR"), str(self.home)) | dict(variables)
        with self._session.process() as process, ThreadPoolExecutor(1) as thread:
            running = thread.submit(_attend, process, command, environment, prompt, is_asked)
            try:
                yield running
            finally:
                if not running.done():
                    process.interrupt()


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
        room.start(arguments, {}, "", is_asked=True) as running,
    ):
        ended = running.result()
    if ended.failed:
        cause = ended.last_words or ended.ending
        raise InputError(f"{executable} does not run in the sandbox ({cause}). Install it again.")
    return ended.answer
