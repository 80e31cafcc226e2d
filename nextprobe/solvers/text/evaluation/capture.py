"""What an evaluator logs and prints, kept apart from what others do at the same time."""

import io
import sys
import threading
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from nextprobe.core.excerpts import clip

LONGEST = 200_000
STREAMS = ("stdout", "stderr")


class LogContext:
    """The log of one evaluation. Threads may share it."""

    def __init__(self, streams: Iterable[str] = ()) -> None:
        self._texts = {name: io.StringIO() for name in ("log", *streams)}
        self._lock = threading.Lock()

    def write(self, text: str, stream: str = "log") -> None:
        """Add text. Of a flood, the start and the end are kept."""
        with self._lock:
            kept = self._texts[stream]
            kept.write(text)
            if kept.tell() > 2 * LONGEST:
                self._texts[stream] = io.StringIO()
                self._texts[stream].write(clip(kept.getvalue(), LONGEST))

    def drain(self, stream: str = "log") -> str:
        """Take out what has been written."""
        with self._lock:
            text, self._texts[stream] = self._texts[stream].getvalue(), io.StringIO()
        return text

    def streams(self) -> list[str]:
        """The names of what is kept: "log", and the standard streams if they are captured."""
        return list(self._texts)


_current: ContextVar[LogContext | None] = ContextVar("nextprobe_log", default=None)


def log(*args: object, sep: str | None = " ", end: str | None = "\n") -> None:
    """Like `print`, but into the running evaluation's side information, under "log"."""
    if (context := _current.get()) is None:
        warnings.warn(
            "nextprobe.log was called outside an evaluator, and its text is dropped. In a thread "
            "of your own, call set_log_context first.",
            stacklevel=2,
        )
        return
    print(*args, sep=sep, end=end, file=(line := io.StringIO()))
    context.write(line.getvalue())


def get_log_context() -> LogContext:
    """The running evaluation's log, to hand to a thread that the evaluator starts."""
    if (context := _current.get()) is None:
        raise RuntimeError("There is a log context only inside an evaluator.")
    return context


def set_log_context(ctx: LogContext) -> None:
    """Send what this thread logs, and prints if that is captured, to an evaluation's log."""
    _current.set(ctx)


@contextmanager
def logging_to(context: LogContext) -> Iterator[None]:
    """For the length of one evaluation."""
    token = _current.set(context)
    try:
        yield
    finally:
        _current.reset(token)


class _Switch:
    """Stands in for a standard stream, and passes on whatever no evaluation captures."""

    def __init__(self, name: str) -> None:
        self._name, self.original = name, getattr(sys, name)

    def write(self, text: str) -> int:
        if (context := _current.get()) and self._name in context.streams():
            context.write(text, self._name)
        elif self.original is not None:
            self.original.write(text)
        return len(text)

    def writelines(self, lines: Iterable[str]) -> None:
        self.write("".join(lines))

    def __getattr__(self, name: str) -> Any:
        return getattr(self.original, name)


_runs: list[object] = []
_switching = threading.Lock()


@contextmanager
def capturing() -> Iterator[None]:
    """For the length of a run. Runs may overlap; the last to end puts the streams back."""
    with _switching:
        _runs.append(run := object())
        for name in STREAMS:
            if not isinstance(getattr(sys, name), _Switch):
                setattr(sys, name, _Switch(name))
    try:
        yield
    finally:
        with _switching:
            _runs.remove(run)
            for name in STREAMS:
                if not _runs and isinstance(switch := getattr(sys, name), _Switch):
                    setattr(sys, name, switch.original)
