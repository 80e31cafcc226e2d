"""Running a user's command: without a shell, and so that nothing it starts outlives it."""

import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple

from nextprobe.core.errors import InputError
from nextprobe.core.process import Child

OPERATORS = ("|", "&&", "||", ";", ">", "<", "2>&1")
TAIL_BYTES = 4096


def split_command(command: str) -> list[str]:
    """The words of a command that was typed as one string."""
    try:
        words = shlex.split(command.replace("\N{NO-BREAK SPACE}", " "))
    except ValueError as error:
        raise InputError(f"The command's quotes or backslashes do not pair up: {error}.") from None
    if operators := [word for word in words if word in OPERATORS]:
        raise InputError(f"No shell runs the command, so {operators[0]} needs a script.")
    return words


class Finished(NamedTuple):
    """`status` is None after a timeout. `ending` is a clause that says how the command ended."""

    status: int | None
    ending: str
    output: IO[bytes]
    errors: IO[bytes]


class Runner:
    """Runs `program` in `folder`, without the variables that are `withheld`. Threads may share
    it."""

    def __init__(
        self, program: str, folder: Path, timeout: float | None, withheld: Collection[str] = ()
    ) -> None:
        if not shutil.which(str(folder / program) if os.sep in program else program):
            raise InputError(f"Cannot run {program!r}: {_obstacle(program, folder)}")
        self._folder, self._timeout, self._withheld = folder, timeout, withheld
        self._running: set[Child] = set()

    @contextmanager
    def run(self, command: Sequence[str]) -> Iterator[Finished]:
        """Wait for the command. What it printed can be read inside the block."""
        with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
            words = "nextprobe.core.process:become", str(self._folder), *command
            child = Child(
                *words, environment={}, withheld=self._withheld, output=output, errors=errors
            )
            self._running.add(child)
            try:
                status: int | None = child.process.wait(self._timeout)
                ending = f"it ended with {child.ending()}"
            except subprocess.TimeoutExpired:
                status, ending = None, f"it ran past the timeout of {self._timeout:g} s"
            finally:
                child.kill()
                self._running.discard(child)
            yield Finished(status, ending, output, errors)

    def close(self) -> None:
        """End the copies that still run."""
        for child in list(self._running):
            child.kill()


def last_line(file: IO[bytes], most: int = TAIL_BYTES) -> str:
    """The last line that is not blank, from the last `most` bytes."""
    file.seek(max(file.seek(0, os.SEEK_END) - most, 0))
    lines = file.read(most).strip().splitlines()
    return lines[-1].decode(errors="replace").strip() if lines else ""


def _obstacle(program: str, folder: Path) -> str:
    path = folder / program
    if not path.is_file():
        if os.sep in program:
            return f"there is no file {path}. Check the command's first word."
        return "it is not on PATH. Install it, or give its path."
    if os.access(path, os.X_OK):
        return f"it is not on PATH. For the file in {folder}, write ./{program}."
    return "it is not executable. Put its interpreter in front, such as python, or use chmod +x."
