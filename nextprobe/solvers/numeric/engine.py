"""The loop between a controller, the search tools it calls, and the environment."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

import numpy as np
from threadpoolctl import ThreadpoolController

from nextprobe.core.errors import InputError
from nextprobe.core.excerpts import one_line
from nextprobe.core.ledger import Chooser, Origin
from nextprobe.core.types import Array
from nextprobe.solvers.numeric.environment import Environment, Request
from nextprobe.solvers.numeric.methods.base import Arguments, Probe, Reason, Stop
from nextprobe.solvers.numeric.sampling import filler_points
from nextprobe.solvers.numeric.tools import AnalysisTool, SearchTool, find_tool

if TYPE_CHECKING:
    from nextprobe.solvers.numeric.run import Run
    from nextprobe.solvers.numeric.store import Contents

FILLER = "filler"
ROUNDING = 1e-12  # Values that differ by a smaller share are the same.
MOST_IDLE_CALLS = 25
MOST_FREE_ANSWERS = 100
REMEMBERED_CALLS = 100
# SciPy and the math module report a computation gone wrong in all these ways.
NUMERICAL_ERRORS = (ArithmeticError, ValueError, RuntimeError)


@dataclass(frozen=True)
class Call:
    """A controller's choice: a search tool's name, and its arguments."""

    tool: str
    arguments: Mapping[str, Any] | Arguments = field(default_factory=dict)


@dataclass
class Outcome:
    """One call of a search tool. `before` and `after` are the lowest values at its two ends."""

    number: int
    tool: str
    allowance: int
    before: float
    after: float = math.inf
    spent: int = 0
    reason: str = ""  # Empty while the call goes on.
    detail: str = ""
    chosen_by: str = Chooser.SOLVER.value


@dataclass(frozen=True)
class View:
    """What a controller sees of a run."""

    _engine: "Engine"

    @property
    def calls(self) -> tuple[Outcome, ...]:
        """The latest calls of search tools, oldest first."""
        return tuple(self._engine.calls)

    def look(self, tool: str, /, **arguments: Any) -> dict[str, Any]:
        """Use an analysis tool. It costs no evaluation and changes nothing."""
        found = find_tool(tool)
        if not isinstance(found, AnalysisTool):
            raise InputError(f"{tool!r} spends evaluations; return it from decide() as a Call.")
        parsed = found.parse(arguments)
        try:
            with np.errstate(all="ignore"):
                return found.run(self._engine.env, parsed)
        except InputError:
            raise
        except NUMERICAL_ERRORS as error:
            return {"unavailable": one_line(error)}


@runtime_checkable
class Controller(Protocol):
    """Chooses the next search tool whenever a call has ended."""

    def decide(self, run: View) -> Call | None:
        """The next call, or None to end the run."""


class Disposable(ABC):
    """A controller that holds something until its run ends."""

    @abstractmethod
    def close(self) -> None:
        """Let go of it."""


class Pilot(ABC):
    """A controller for a model. It begins its calls itself, and sets `ended` when it is through."""

    @abstractmethod
    def attach(self, run: "Run", stored: "Contents | None") -> None:
        """Take up a run, new or resumed, before any evaluation."""

    @abstractmethod
    def steer(self, waiting: bool) -> bool:
        """Begin the next call, or say that there is none for now. If `waiting`, points are about
        to be handed out, and a choice that is dear should wait for their values."""

    @abstractmethod
    def conclude(self) -> None:
        """Record how the open call has ended, since the run has."""

    def accounts(self) -> dict[str, Any]:
        """What the model has cost, as fields of the result."""
        return {}

    def close(self) -> None:  # noqa: B027
        """Let go of whatever reaches the model."""


@dataclass
class Engine:
    """Turns a controller's calls into charged points, and hands the values to whoever asked."""

    env: Environment
    controller: Controller | Pilot
    calls: list[Outcome] = field(default_factory=list)
    born: dict[str, int] = field(default_factory=dict)  # The call that made each method's state.
    again: list[Request] = field(default_factory=list)  # To be asked for before anything new.
    waited: int = 0  # Fillers since the active method last gave a point.
    numbered: int = 0  # Calls so far.
    ended: bool = False
    agent_stop: str = ""  # Why the agent could not go on, if it could not.

    @property
    def active(self) -> Outcome | None:
        """The call that goes on."""
        return self.calls[-1] if self.calls and not self.calls[-1].reason else None

    def end_call(self, reason: str) -> None:
        """Cut the active call short."""
        if call := self.active:
            call.reason = reason

    def ask(self, count: int, waiting: bool = False) -> list[int]:
        """Charge up to `count` new points, and return their tickets. If `waiting`, they will be
        handed out together with earlier ones."""
        env, first = self.env, self.env.spent
        goal, idle = first + min(count, env.remaining), 0
        while self.again and env.spent < goal:
            env.charge(self.again.pop(0))
        while env.spent < goal and not self.ended:
            if active := self.active:
                before = env.spent
                self._advance(active, goal - env.spent)
                idle = 0 if env.spent > before else idle
            elif env.dimension and isinstance(self.controller, Pilot):
                if not self.controller.steer(waiting or env.spent > first):
                    break
            elif env.dimension and idle < MOST_IDLE_CALLS and (call := self._decide()):
                idle += 1
                self.begin(call, Chooser.SOLVER)
            elif env.pending:
                break  # What is still to come may change the controller's mind.
            else:
                self.ended = True
        return list(range(first + 1, env.spent + 1))

    def tell(self, ticket: int, value: float, error: str = "") -> int:
        """Record a pending point's value, and return its row."""
        env, request = self.env, self.env.pending.pop(ticket)
        row = self.record(request.point, value, request.origin, error)
        if request.tool in env.methods and request.call >= self.born[request.tool]:
            env.methods[request.tool].tell(env, row, request.memo)
        return row

    def record(self, point: Array, value: float, origin: Origin, error: str = "") -> int:
        """Add a row to the history. Two values for one point prove that there is noise."""
        env, history = self.env, self.env.history
        earlier, row = history.find(point), history.add(point, value, origin, error)
        if earlier is not None and env.noisy is None:
            first, second = history.values[[earlier, row]].tolist()
            if ROUNDING * abs(first) < abs(first - second) < math.inf:
                env.noisy, env.noise_deviation = True, abs(first - second) / math.sqrt(2)
        if self.calls:
            self.calls[-1].after = history.least
        return row

    def begin(self, call: Call, chosen_by: Chooser, limit: int = 0) -> None:
        """Make a call the active one. It spends no more than its allowance, or than `limit`."""
        env, tool = self.env, find_tool(call.tool)
        if not isinstance(tool, SearchTool):
            raise InputError(f"{call.tool!r} spends nothing; use it through run.look().")
        arguments = tool.parse(call.arguments)
        number, least = self.numbered + 1, env.history.least
        allowance = min(filter(None, (getattr(arguments, "allowance", 0), limit)), default=0)
        outcome = Outcome(number, tool.name, allowance, least, least, chosen_by=chosen_by.value)
        fresh = tool.name not in env.methods or getattr(arguments, "reset", True)
        method = tool.method() if fresh else env.methods[tool.name]
        try:
            with _one_thread().limit(limits=1), np.errstate(all="ignore"):
                method.configure(env, arguments)
        except InputError:
            raise
        except NUMERICAL_ERRORS as error:
            self._fail(outcome, error)
        else:
            env.methods[tool.name] = method
            if fresh:
                self.born[tool.name] = number
        self.calls = [*self.calls[-REMEMBERED_CALLS:], outcome]
        self.numbered, self.waited = number, 0

    def _decide(self) -> Call | None:
        assert not isinstance(self.controller, Pilot)
        call = self.controller.decide(View(self))
        if call is not None and not isinstance(call, Call):
            raise InputError(f"decide() must return a nextprobe.Call or None, not {call!r}.")
        return call

    def _advance(self, call: Outcome, count: int) -> None:
        """Charge the active call's next points, or end it."""
        env = self.env
        if call.allowance:
            count = min(count, call.allowance - call.spent)
        try:
            with _one_thread().limit(limits=1), np.errstate(all="ignore"):
                for _ in range(MOST_FREE_ANSWERS):
                    if self._take(call, env.methods[call.tool].ask(env, count), count):
                        break
                else:
                    raise Stop(Reason.CONVERGED)
        except Stop as stop:
            call.reason = stop.reason.value
        except NUMERICAL_ERRORS as error:
            self._fail(call, error)
        if call.spent == call.allowance > 0:
            call.reason = call.reason or Reason.ALLOWANCE.value

    def _take(self, call: Outcome, probes: list[Probe], count: int) -> bool:
        """Charge what is new among the probes; whether anything was."""
        env, before = self.env, call.spent
        if not probes:  # The method waits for values, and workers should not.
            if self.waited > 3 * len(env.pending) * (env.dimension + 5):
                raise RuntimeError("a value that the method needs has not been told")
            for point in filler_points(env, count):
                env.charge(Request(point, FILLER, call.number, chosen_by=call.chosen_by))
                call.spent, self.waited = call.spent + 1, self.waited + 1
            return True
        self.waited = 0
        for probe in probes:
            point = env.space.clip(probe.point)
            row = None if probe.repeat or env.noisy else env.history.find(point)
            if row is None:
                env.charge(Request(point, call.tool, call.number, probe.memo, 0, call.chosen_by))
                call.spent += 1
            else:
                env.methods[call.tool].tell(env, row, probe.memo)
        return call.spent > before

    def _fail(self, call: Outcome, error: Exception) -> None:
        call.reason, call.detail = Reason.NUMERICAL.value, one_line(error)
        self.env.methods.pop(call.tool, None)


@cache
def _one_thread() -> Any:
    """The BLAS libraries' threads. On matrices this small, several are far slower than one."""
    return ThreadpoolController().select(user_api="blas")
