"""One run: the engine, its journal if it has one, and when to stop."""

import json
import math
import os
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.optimize import OptimizeResult

from nextprobe.core.checks import whole_number
from nextprobe.core.errors import InputError
from nextprobe.core.ledger import Origin
from nextprobe.core.types import Array
from nextprobe.solvers.agent.settings import Agent
from nextprobe.solvers.controllers import AGENT, find_controller
from nextprobe.solvers.numeric import values
from nextprobe.solvers.numeric.autopilot import Autopilot
from nextprobe.solvers.numeric.engine import Controller, Disposable, Engine, Pilot
from nextprobe.solvers.numeric.environment import Environment, Request
from nextprobe.solvers.numeric.methods.base import Reason
from nextprobe.solvers.numeric.result import Status, make_result
from nextprobe.solvers.numeric.space import Space
from nextprobe.solvers.numeric.stopping import Stopping
from nextprobe.solvers.written import text

if TYPE_CHECKING:
    from nextprobe.solvers.numeric.store import Contents, Store

BUDGET_PER_VARIABLE = 50
START, GIVEN = "start", "given"
# A told point that differs by this share from a pending one is that one, rounded on its way.
ROUNDING = 1e-5
MOST_CRASHES = 2


class Run:
    """A point is journalled before it is handed out, and a value before the search sees it."""

    def __init__(
        self,
        space: Space,
        *,
        budget: int | None,
        controller: str | os.PathLike[str] | Controller | Agent | Pilot,
        noisy: bool | None,
        seed: Any,
        stopping: Stopping,
        history: Any,
        run_dir: str | os.PathLike[str] | None,
        identity: Mapping[str, Any] | None = None,
        model: object = None,
    ) -> None:
        """`identity` is plain data that tells this problem from others with the same variables."""
        if noisy not in (None, True, False):
            raise InputError(f"noisy must be True, False or None (find out), not {noisy!r}.")
        usual = BUDGET_PER_VARIABLE * len(space.x0)
        budget = usual if budget is None else whole_number(budget, "budget")
        self.space, self.stopping = space, stopping
        self.env = Environment(space, budget, _generator(seed))
        earlier = values.earlier_evaluations(space, history)
        if isinstance(controller, str | os.PathLike) and text.is_file(controller):
            controller = text.read(controller)
        self.engine = Engine(self.env, found := find_controller(controller, model))
        self.pilot = found if isinstance(found, Pilot) else None
        if isinstance(found, Autopilot):
            self.env.settings = found.settings
        self.store: Store | None = None
        self._ready: list[int] = []  # Charged, but not yet journalled or handed out.
        self._places = 0
        try:
            stored = None
            if run_dir is not None:
                name = controller if isinstance(controller, str) else type(controller).__name__
                name = text.describe(name) if name == controller and text.kind_of(name) else name
                name = AGENT if self.pilot else name
                stored = self._open(Path(run_dir).expanduser(), name, dict(identity or {}))
            self.give(earlier)
            self.env.noisy = self.env.noisy if noisy is None else bool(noisy)
            awaited = [*self.env.pending.values(), *self.engine.again]
            if self.env.history.find(space.start) is None and all(r.tool != START for r in awaited):
                self.engine.again.append(Request(space.start, START, 0))
            if self.pilot:
                self.pilot.attach(self, stored)
        except BaseException:
            self._release()
            raise

    @property
    def spent(self) -> int:
        """Points handed out so far, in all sittings."""
        return self.env.spent - len(self._ready)

    @property
    def pending(self) -> list[int]:
        """The tickets that have been handed out and have no value yet."""
        return [ticket for ticket in self.env.pending if ticket not in self._ready]

    def points(self, tickets: list[int]) -> Array:
        """New arrays of pending points, with all their variables."""
        points = [self.env.pending[ticket].point for ticket in tickets]
        return self.space.expand(np.reshape(points, (len(points), self.env.dimension)))

    def is_done(self) -> bool:
        """Whether `ask` would give nothing."""
        if self.is_stopped() or (self.spent >= self.env.budget):
            return True
        if isinstance(self.engine.controller, Autopilot) and self.env.dimension:
            return self.engine.ended
        self._ready = self._ready or self.engine.ask(1)  # The only way to know is to try.
        return not self._ready

    def ask(self, count: int) -> list[int]:
        """Up to `count` tickets."""
        # The clock may run out between `is_done` and here; that one point is still given.
        if self.stopping.status not in (None, Status.TIME):
            return []
        self._ready += self.engine.ask(max(count - len(self._ready), 0), bool(self._ready))
        if self.store and self._ready:
            self.store.asked(self.engine, self._ready)
        tickets, self._ready = self._ready, []
        return tickets[:count]

    def match(self, x: Array, taken: Collection[int | None]) -> int | None:
        """The pending ticket that a told point answers, if any."""
        tickets = [ticket for ticket in self.pending if ticket not in taken]
        points = self.points(tickets)
        gaps = (np.abs(points - x) / (np.abs(points) + np.abs(x) + 1e-300)).max(axis=1)
        if not tickets or gaps.min() > ROUNDING:
            return None
        if gaps.min() and self.env.history.find(x[self.space.free]) is not None:
            return None  # An earlier point, told again.
        return tickets[int(gaps.argmin())]

    def reserve_places(self, count: int) -> int:
        """The first of `count` places in the history's order."""
        self._places += count
        return self._places - count

    def save(
        self, ticket: int, place: int, value: float, error: str = "", point: Array | None = None
    ) -> None:
        """Make a value safe. `point` is where it was really measured, if that may differ."""
        request = self.env.pending[ticket]
        free = request.point if point is None else self.space.clip(point[self.space.free])
        if self.store:
            self.store.finished(ticket, place, self.space.expand(free), value, error)
        request.point = free

    def settle(self, ticket: int, value: float, error: str = "") -> None:
        """Let the search see a saved value. Call it in the order of the places."""
        self.engine.tell(ticket, value, error)
        self.stopping.notify(self.env)

    def give(self, pairs: list[tuple[Array, float]]) -> None:
        """Take in evaluations that were not asked for, unless they are known already."""
        history, free = self.env.history, self.space.free
        new = [(x[free], value) for x, value in pairs if not history.has(x[free], value)]
        if new and self.store:
            self.store.given(self.space, new, self.reserve_places(len(new)), Origin(GIVEN, 0))
        for point, value in new:
            self.engine.record(point, value, Origin(GIVEN, 0))
            self.engine.again = [
                r for r in self.engine.again if r.tool != START or (r.point != point).any()
            ]
        self.stopping.check_target(self.env)

    def retry(self, causes: dict[int, str]) -> None:
        """These tickets will get no value. They stay charged, and their points come next."""
        self.engine.again += [self.env.pending.pop(ticket) for ticket in causes]
        if causes and self.store:
            self.store.interrupted(self.engine, causes)

    def retry_after_crash(self) -> None:
        """Try again what a dead process left pending, unless it keeps killing the process."""
        for ticket in self.pending:
            request = self.env.pending[ticket]
            self.env.pending[ticket] = replace(request, crashes=request.crashes + 1)
            if request.crashes >= MOST_CRASHES:
                error = f"the process died {MOST_CRASHES + 1} times at this point"
                self.save(ticket, self.reserve_places(1), math.nan, error)
                self.engine.tell(ticket, math.nan, error)
        self.retry(dict.fromkeys(self.pending, "the process ended"))

    def result(self) -> OptimizeResult:
        """The answer so far."""
        result = make_result(self.engine, self._status(), self.spent, self.stopping.target)
        result.update(self.pilot.accounts() if self.pilot else {})
        return result

    def close(self) -> None:
        """Note how the run stands, and let go of the folder."""
        with suppress(OSError, InputError):  # It may be closed already, or the disk full.
            if self.pilot and self._status() != Status.RUNNING:
                self.pilot.conclude()
            if self.store:
                self.store.ended(self._status())
        self._release()

    def _release(self) -> None:
        if isinstance(self.engine.controller, Pilot | Disposable):
            self.engine.controller.close()
        if self.store:
            self.store.close()

    def _status(self) -> Status:
        status = self.stopping.status
        if status is None or (status == Status.TIME and self.spent >= self.env.budget):
            ended = Status.CONTROLLER if self.engine.ended else Status.RUNNING
            status = Status.BUDGET if self.spent >= self.env.budget else ended
            status = Status.RUNNING if self.pending else status
        return status

    def is_stopped(self) -> bool:
        """However short the time, one point is evaluated, so that there is an answer."""
        status = self.stopping.status
        return status is not None and (status != Status.TIME or self.spent > 0)

    def _open(self, folder: Path, controller: str, identity: dict[str, Any]) -> "Contents":
        from nextprobe.solvers.numeric.store import Store

        self.store = Store(folder)
        settings = {"budget": self.env.budget, "controller": controller}
        settings["target"] = self.stopping.target
        contents = self.store.open(self.engine, self.space.describe() | identity, settings)
        self._places = max((row.place or 0 for row in contents.rows), default=0) + 1
        before = json.loads(contents.facts.get("settings", "{}")).get("controller")
        if before != controller:
            self.engine.end_call(Reason.ALLOWANCE.value)
        return contents


def _generator(seed: Any) -> np.random.Generator:
    try:
        return np.random.default_rng(np.random.default_rng(seed).integers(2**63))
    except (TypeError, ValueError):
        raise InputError(f"seed must be a whole number from 0 up, not {seed!r}.") from None
