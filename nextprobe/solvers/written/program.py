"""A controller whose `decide(run)` runs in the sandbox."""

import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from nextprobe import data
from nextprobe.core.errors import InputError
from nextprobe.core.sandbox.box import Sandbox
from nextprobe.core.sandbox.process import Denied, SandboxFailure
from nextprobe.solvers.agent.computing import LIBRARIES
from nextprobe.solvers.numeric.controller import Call, Disposable, View

SECONDS_A_DECISION = 60.0
LOOKS_A_DECISION = 100
LONGEST_NAME = 80


def sandbox(time_limit: float = SECONDS_A_DECISION) -> Sandbox:
    """Where programs run."""
    return Sandbox(time_limit=time_limit, libraries=LIBRARIES)


class Program(Disposable):
    """It serves one run, in one process. It sees what any controller sees, as plain data, and only
    a tool's name and arguments come back.

    `time_limit` is for all of its decisions together. Without one, each has a minute.
    """

    def __init__(self, code: str, time_limit: float | None = None) -> None:
        self._renews = time_limit is None
        box = sandbox(time_limit or SECONDS_A_DECISION)
        parts = "domains/seeding.py.txt", "domains/controller/driver.py.txt"
        preload = ["numpy.random"] if any(name in code for name in LIBRARIES) else []
        self.isolation = box.isolation
        with ExitStack() as stack:
            self._process = stack.enter_context(stack.enter_context(box.session(preload)).process())
            with _reported():
                self._process.load("\n".join(map(data.read, parts)), "driver.py")
                self._process.load(code, "controller.py")
            # An Optimizer need not be closed.
            self._end = weakref.finalize(self, stack.pop_all().close)

    def close(self) -> None:
        self._end()

    @property
    def output(self) -> str:
        """What it has printed."""
        return self._process.output

    def decide(self, run: View) -> Call | None:
        looks = 0

        def look(tool: Any, arguments: Any) -> dict[str, Any]:
            nonlocal looks
            # The time of a look is ours, so the time limit would not end a loop of them.
            if (looks := looks + 1) > LOOKS_A_DECISION:
                raise SandboxFailure(f"It looked over {LOOKS_A_DECISION} times in one decision.")
            if not (isinstance(tool, str) and isinstance(arguments, dict)):
                raise Denied("look() takes a tool's name, and keywords.")
            try:
                return run.look(tool[:LONGEST_NAME], **arguments)
            except InputError as error:
                raise Denied(str(error)) from None

        if self._renews:
            self._process.seconds = 0.0
        with _reported():
            answer = self._process.call("_drive", [vars(call) for call in run.calls], look)
        match answer:
            case None:
                return None
            case [str(tool), dict(arguments)]:
                return Call(tool[:LONGEST_NAME], arguments)
        raise InputError(f"decide() must return Call(tool, {{...}}) or None, not {answer!r:.80}.")


@contextmanager
def _reported() -> Iterator[None]:
    try:
        yield
    except SandboxFailure as failure:
        raise InputError(f"The controller's program failed. {failure}") from None
