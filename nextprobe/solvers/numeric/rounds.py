"""Calling the objective: in rounds, each of as many points as there are workers."""

import math
import os
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Executor, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

from scipy.optimize import OptimizeResult

from nextprobe.core import termination
from nextprobe.core.checks import whole_number
from nextprobe.core.errors import InputError
from nextprobe.core.excerpts import one_line
from nextprobe.core.names import choose
from nextprobe.core.progress import progress_bar
from nextprobe.solvers.numeric.run import Run
from nextprobe.solvers.numeric.values import objective_value
from nextprobe.solvers.parallel import MOST_WORKERS, collect

Results = dict[int, tuple[float, str]]


class Rounds:
    """Values are saved as they come, but enter the history in the order asked, so that a seeded
    run repeats whichever worker is fastest."""

    def __init__(
        self,
        fun: Callable[..., Any],
        args: tuple[Any, ...],
        workers: int | Executor,
        on_error: str,
        progress: bool | None,
    ) -> None:
        self._fun, self._args, self._progress = fun, args, progress
        self._skip = choose("on_error", str(on_error), ("raise", "skip")) == "skip"
        self._executor = workers if isinstance(workers, Executor) else None
        if self._executor or workers == -1:
            # The standard executors have no public way to tell their size.
            workers = getattr(workers, "_max_workers", None) or os.cpu_count() or 1
        self._width = whole_number(workers, "workers")
        if self._width > MOST_WORKERS:
            raise InputError(f"workers is {self._width}; the limit is {MOST_WORKERS}.")

    def finish(self, run: Run, interrupt: Callable[[], bool] = lambda: False) -> OptimizeResult:
        """Evaluate until the run asks for no more, or `interrupt` says so before a round."""
        with ExitStack() as stack:
            if run.store and stack.enter_context(termination.noting(run.store.folder)):
                run.retry(dict.fromkeys(run.pending, "the process was terminated"))
            run.retry_after_crash()
            show = stack.enter_context(progress_bar(run.env.budget, run.spent, self._progress))
            executor = self._executor
            if executor is None and self._width > 1:
                executor = ThreadPoolExecutor(self._width)
                stack.callback(executor.shutdown, wait=False)
            while not (run.is_stopped() or interrupt()) and (tickets := run.ask(self._width)):
                self._round(run, tickets, executor)
                show(run.spent, f"best {run.env.history.least:.6g}")
        return run.result()

    def _round(self, run: Run, tickets: list[int], executor: Executor | None) -> None:
        first, points = run.reserve_places(len(tickets)), run.points(tickets)
        results: Results = {}

        def keep(ticket: int, produce: Callable[[], Any]) -> None:
            result = self._outcome(produce)
            run.save(ticket, first + tickets.index(ticket), *result)
            results[ticket] = result

        try:
            if executor is None:
                keep(tickets[0], partial(self._fun, points[0].copy(), *self._args))
            else:
                futures = [executor.submit(self._fun, x.copy(), *self._args) for x in points]
                collect(zip(tickets, futures, strict=True), keep, len(tickets))
        except BaseException as error:
            for ticket in sorted(results):
                run.engine.tell(ticket, *results[ticket])
            with suppress(OSError):  # Left pending, they are retried just the same.
                run.retry(dict.fromkeys(run.pending, one_line(error)))
            raise
        for ticket in tickets:
            run.settle(ticket, *results[ticket])

    def _outcome(self, produce: Callable[[], Any]) -> tuple[float, str]:
        try:
            value = produce()
        except Exception as error:
            if not self._skip or isinstance(error, BrokenExecutor):
                raise
            return math.nan, one_line(error)
        return objective_value(value), ""
