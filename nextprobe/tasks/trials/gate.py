"""The one way from a solver to a trial's objective."""

import copy
import math
import os
import threading
import time
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nextprobe.core.ledger import Chooser
from nextprobe.core.reals import reals
from nextprobe.core.types import Array
from nextprobe.evaluators.features import Instance
from nextprobe.tasks.storage.spool import Spool


class BudgetSpent(BaseException):
    """Stops a solver that asks past its budget. `except Exception` in the solver lets it by."""


class Gate:
    """Counts and records every evaluation, and hands the solver observed values only."""

    def __init__(self, instance: Instance, budget: int, spool: Spool, tool: str) -> None:
        self.budget = budget
        self.x0, self.bounds = instance.x0.copy(), copy.deepcopy(instance.bounds)
        self.incumbent = instance.x0
        self._instance, self._spool = instance, spool
        self._asker = {"tool": tool, "call": 0, "chosen_by": Chooser.USER.value}
        self._spent, self._least = 0, math.inf
        self._clean: dict[bytes, float] = {}
        self._unclaimed_start: float | None = None
        self._lock, self._process = threading.Lock(), os.getpid()
        self._began = time.perf_counter()

    def elapsed(self) -> float:
        """Seconds since the trial began."""
        return time.perf_counter() - self._began

    def evaluate_start(self) -> None:
        """Make the start evaluation 1. A solver that asks for it first is not charged again."""
        self._unclaimed_start = self._evaluate(self._instance.x0)
        self._asker["chosen_by"] = Chooser.SOLVER.value

    def fun(self, x: ArrayLike) -> float:
        """The objective as the solver sees it."""
        if os.getpid() != self._process:
            raise RuntimeError("call fun in the solver's own process, where its calls are counted")
        point = self.point(x)
        with self._lock:
            start, self._unclaimed_start = self._unclaimed_start, None
            if start is not None and np.array_equal(point, self._instance.x0):
                return start
            return self._evaluate(point)

    def credit(self, tool: str, call: int, chosen_by: str = Chooser.SOLVER.value) -> None:
        """Say what asked for the latest evaluation, and for those to come."""
        asker = {"tool": str(tool), "call": int(call), "chosen_by": str(chosen_by)}
        if asker != self._asker:
            self._asker = asker
            self._spool.write("credit", **asker)

    def credit_latest(self, intermediate_result: Any) -> None:
        """`credit`, as a callback of `minimize`."""
        latest = intermediate_result
        self.credit(latest.tool, latest.call, latest.chosen_by)

    def note(self, **columns: Any) -> None:
        """Set columns of the attempt's summary. They hold however the attempt ends."""
        self._spool.write("note", **columns)

    def point(self, x: ArrayLike) -> Array:
        """A solver's point as a vector of our own."""
        point = reals(x, "A point").ravel()
        if point.size != self._instance.x0.size:
            raise ValueError(f"a point needs {self._instance.x0.size} numbers, not {point.size}")
        return point

    def judge(self, point: Array) -> float:
        """The clean value of the solver's answer. A new point takes a call outside the budget."""
        known = self._clean.get(point.tobytes())
        return self._instance.clean(point) if known is None else known

    def _evaluate(self, point: Array) -> float:
        if self._spent >= self.budget:
            raise BudgetSpent
        self._spent += 1
        clean = observed = math.nan
        before = self.elapsed()
        try:
            clean = self._clean[point.tobytes()] = self._instance.clean(point)
            observed = self._instance.observe(clean)
        finally:
            now = self.elapsed()
            self._spool.write(
                "evaluation",
                x=point.tolist(),
                observed=observed,
                clean=clean,
                elapsed=now,
                seconds=now - before,
                **self._asker,
            )
        if observed < self._least:
            self._least, self.incumbent = observed, point
        return observed
