"""A user's Python function as a job's objective or evaluator, in place of a program."""

import functools
import inspect
import re
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from nextprobe.core import plugins
from nextprobe.core.errors import EvaluatorFault, InputError
from nextprobe.core.excerpts import one_line
from nextprobe.core.reals import real
from nextprobe.core.types import Array
from nextprobe.evaluators.probation import Probation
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
            return real(value, "its value")
        except InputError as error:
            raise ProgramFailed(str(error).removesuffix(".")) from None


def on_probation(evaluator: Callable[..., Any], probation: Probation) -> Callable[..., Any]:
    """A text's evaluator, plain or async, that is found out early if it only ever raises."""

    @contextmanager
    def watched(candidate: str) -> Iterator[None]:
        try:
            yield
        except EvaluatorFault:
            raise
        except (Exception, SystemExit) as error:
            probation.note(candidate, f"it raised {one_line(error)}")
            raise

    async def awaited(candidate: str, pending: Awaitable[Any]) -> Any:
        with watched(candidate):
            result = await pending
        probation.is_over = True
        return result

    @functools.wraps(evaluator)
    def call(candidate: str, /, **named: Any) -> Any:
        with watched(candidate):
            result = evaluator(candidate, **named)
        if inspect.isawaitable(result):
            return awaited(candidate, result)
        probation.is_over = True
        return result

    return call
