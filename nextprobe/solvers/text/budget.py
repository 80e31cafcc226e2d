"""A text run's ledger, and how many more evaluations its caps on cost and time allow."""

import math
import time

from nextprobe.core.ledger import Ledger
from nextprobe.solvers.text.entry import Attempt, Pair


class Budget(Ledger[Pair]):
    """Evaluations and cost count from the start of the run, and time from its last resumption."""

    def __init__(self, budget: int | None, max_cost: float | None, max_time: float | None) -> None:
        super().__init__(budget)
        self._max_cost, self._max_time, self._began = max_cost, max_time, time.monotonic()
        self.model_calls, self.model_cost = 0, 0.0
        self._timed, self._seconds = 0, 0.0

    @property
    def total_cost(self) -> float:
        """Of evaluations and of the proposer's calls together, as far as it is known."""
        return self.cost + self.model_cost

    def note_calls(self, attempt: Attempt) -> None:
        """Add what an attempt's calls of a model took."""
        self.model_calls += len(attempt.exchanges)
        self.model_cost += attempt.cost

    def note_time(self, evaluations: int, seconds: float) -> None:
        """How long some evaluations took together."""
        self._timed, self._seconds = self._timed + evaluations, self._seconds + seconds

    def outlook(self) -> dict[str, float]:
        """The evaluations that each cap probably still allows, at the rates seen so far."""
        allowed = {"max_metric_calls": self.remaining}
        if self._max_cost is not None:
            each = self.cost / max(self.spent, 1)
            allowed["max_cost"] = _times(self._max_cost - self.total_cost, each)
        if self._max_time is not None:
            each = self._seconds / max(self._timed, 1)
            allowed["max_time"] = _times(self._max_time - time.monotonic() + self._began, each)
        return allowed

    def room(self) -> float:
        """The least of those."""
        return min(self.outlook().values())


def _times(left: float, each: float) -> float:
    if left <= 0:
        return 0
    return left // each if each else math.inf
