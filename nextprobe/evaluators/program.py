"""An external program as an objective: values go in as arguments, and its last line comes back."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import IO

from nextprobe.core.errors import InputError, unknown
from nextprobe.core.process import Child
from nextprobe.core.text import choose, fold
from nextprobe.core.types import Array

PLACEHOLDER = re.compile(r"(?<!\$)\{(\w+)\}")
TAIL_BYTES = 4096


class ProgramFailed(Exception):
    """The program gave no value."""


class Program:
    """Each `{name}` in the command stands for a variable; with none, the values are appended."""

    def __init__(
        self, command: Sequence[str], names: Sequence[str], folder: Path, timeout: float | None
    ) -> None:
        program = str(folder / command[0]) if os.sep in command[0] else command[0]
        if not shutil.which(program):
            raise InputError(
                f"Cannot run {command[0]!r}: it is not on PATH, or not executable. A file in "
                f"{folder} is written ./NAME; a script may need its interpreter in front."
            )
        found = {name for word in command for name in PLACEHOLDER.findall(word)}
        self._spelled = {
            n: choose("variable", n, names) for n in found if fold(n) in map(fold, names)
        }
        unused = [name for name in names if name not in self._spelled.values()]
        if unused and (strange := sorted(found - self._spelled.keys())):
            raise unknown("variable in the command:", strange[0], names)
        if unused and self._spelled:
            raise InputError(
                f"The command never uses {{{unused[0]}}}; add it, or drop the variable."
            )
        self._command, self._names, self._folder, self._timeout = command, names, folder, timeout
        self._running: set[Child] = set()

    def __call__(self, x: Array) -> float:
        with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
            words = "nextprobe.core.process:become", str(self._folder), *self.arguments(x)
            child = Child(*words, environment={}, output=output, errors=errors)
            self._running.add(child)
            try:
                status = child.process.wait(self._timeout)
            except subprocess.TimeoutExpired:
                raise TimeoutError(f"it ran past the timeout of {self._timeout:g} s") from None
            finally:
                child.kill()
                self._running.discard(child)
            line = _last_line(output)
            if status:
                cause = _last_line(errors) or line or "no output"
                raise ProgramFailed(f"it ended with {child.ending()}: {cause}")
        try:
            return float(re.sub(r"(?<=[\d.])[dD](?=[-+]?\d)", "e", line))  # Fortran writes 1D+03.
        except ValueError:
            raise ProgramFailed(f"its last line must be just a number, but is {line!r}") from None

    def arguments(self, x: Array) -> list[str]:
        """The command for a point, with every digit of each value."""
        texts = dict(zip(self._names, map(repr, x.tolist()), strict=True))
        if not self._spelled:
            return [*self._command, *texts.values()]
        filled = {typed: texts[name] for typed, name in self._spelled.items()}
        return [PLACEHOLDER.sub(lambda m: filled.get(m[1], m[0]), word) for word in self._command]

    def close(self) -> None:
        """End the copies that still run."""
        for child in list(self._running):
            child.kill()


def _last_line(file: IO[bytes]) -> str:
    file.seek(max(file.seek(0, os.SEEK_END) - TAIL_BYTES, 0))
    lines = file.read().decode(errors="replace").strip().splitlines()
    return lines[-1].strip() if lines else ""
