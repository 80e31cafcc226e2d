"""The solver for callers who run the evaluations themselves."""

import os
import threading
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import OptimizeResult

from nextprobe.core.checks import whole_number
from nextprobe.core.errors import InputError
from nextprobe.core.model.settings import Model
from nextprobe.core.types import Array
from nextprobe.solvers.numeric import values
from nextprobe.solvers.numeric.run import Run
from nextprobe.solvers.numeric.space import make_space
from nextprobe.solvers.numeric.stopping import Stopping


class Optimizer:
    """Ask for points, evaluate them in any way and order, and tell the values.

        optimizer = Optimizer([0.0, 0.0], budget=60)
        while not optimizer.done:
            x = optimizer.ask()
            optimizer.tell(x, simulate(x))
        optimizer.result()

    The arguments are those of `minimize`. With a `run_dir`, the same call resumes, pending points
    included; the folder is held until `close()`, or the end of a `with` block or of the process.
    """

    def __init__(
        self,
        x0: ArrayLike,
        bounds: Any = None,
        budget: int | None = None,
        run_dir: str | os.PathLike[str] | None = None,
        seed: Any = None,
        *,
        controller: Any = "autopilot",
        model: str | Model | None = None,
        scale: ArrayLike | None = None,
        noisy: bool | None = None,
        target: float | None = None,
        max_time: float | None = None,
        callback: Callable[..., Any] | None = None,
        history: Any = None,
    ) -> None:
        self._lock = threading.RLock()
        self._run = Run(
            make_space(x0, bounds, scale),
            budget=budget,
            controller=controller,
            model=model,
            noisy=noisy,
            seed=seed,
            stopping=Stopping(target, max_time, callback),
            history=history,
            run_dir=run_dir,
        )

    @property
    def done(self) -> bool:
        """Whether there is no point left to ask for. Pending ones can still be told."""
        with self._lock:
            return self._run.is_done()

    @property
    def pending(self) -> Array:
        """The points that were asked for and not yet told, one a row."""
        with self._lock:
            return self._run.points(self._run.pending)

    def ask(self, k: int | None = None) -> Array:
        """A point; or, as rows, `k` to evaluate side by side, fewer as the run or an
        agent's call ends.

        Each is charged to the budget now.
        """
        with self._lock:
            count = 1 if k is None else whole_number(k, "k")
            points = self._run.points(self._run.ask(count))
        if k is not None:
            return points
        if not len(points):
            raise InputError("There is no point left to ask for; check `done` before `ask()`.")
        return np.array(points[0])

    def tell(self, x: ArrayLike, value: ArrayLike) -> None:
        """Report a point's value, or several points' values; NaN for a failure.

        A point that was not asked for is used too, and is not charged.
        """
        with self._lock:
            run = self._run
            pairs = values.evaluations(run.space, x, value, "tell()")
            tickets: list[int | None] = []
            for point, _ in pairs:
                tickets.append(run.match(point, taken=tickets))
                if tickets[-1] is None and not run.space.holds(point):
                    raise InputError(f"The point {point.tolist()} is outside the bounds.")
            for ticket, (point, number) in zip(tickets, pairs, strict=True):
                if ticket is None:
                    run.give([(point, number)])
                else:
                    run.save(ticket, run.reserve_places(1), number, point=point)
                    run.settle(ticket, number)

    def result(self) -> OptimizeResult:
        """The answer so far, as `minimize` gives it."""
        with self._lock:
            return self._run.result()

    def close(self) -> None:
        """Let go of the `run_dir`."""
        self._run.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
