"""A user's Python function as a job's objective, in place of a program."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from nextprobe.core import plugins
from nextprobe.core.errors import InputError
from nextprobe.core.text import one_line
from nextprobe.core.types import Array
from nextprobe.evaluators.program import ProgramFailed


def names_function(command: Sequence[str]) -> bool:
    """Whether a job's command is the one word module:function."""
    return len(command) == 1 and re.fullmatch(r"[\w.]+:[\w.]+", command[0]) is not None


class Function:
    """It runs in this process, and gets the variables as one array."""

    def __init__(self, reference: str, folder: Path, timeout: float | None) -> None:
        if timeout is not None:
            raise InputError("A function cannot be stopped at a timeout; run it as a program.")
        self._function = plugins.resolve(reference, [str(folder)])

    def __call__(self, x: Array) -> float:
        try:
            value = self._function(x)
        except (Exception, SystemExit) as error:
            raise ProgramFailed(one_line(error)) from error
        try:
            return float(np.asarray(value).item())
        except (TypeError, ValueError):
            raise ProgramFailed(f"it must return one number, but gave {value!r:.60}") from None
