"""What a run has spent, and how many more evaluations its caps allow."""

import math
import time

from nextprobe.solvers.text.config import EngineConfig


class Budget:
    """Evaluations and cost count across sittings; time counts from the start of this one."""

    def __init__(self, engine: EngineConfig) -> None:
        self.limit, self._engine = engine.max_metric_calls, engine
        self.spent, self.evaluation_cost, self.model_cost = 0, 0.0, 0.0
        self.model_calls = 0
        self.began = time.monotonic()
        self._timed, self._seconds = 0, 0.0

    @property
    def cost(self) -> float:
        """Of evaluations and of the proposer's calls together, as far as it is known."""
        return self.evaluation_cost + self.model_cost

    @property
    def left(self) -> float:
        """Under the ceiling on evaluations."""
        return math.inf if self.limit is None else self.limit - self.spent

    def note_time(self, evaluations: int, seconds: float) -> None:
        """How long some evaluations took together."""
        self._timed, self._seconds = self._timed + evaluations, self._seconds + seconds

    def outlook(self) -> dict[str, float]:
        """The evaluations that each cap probably still allows, at the rates seen so far."""
        engine, allowed = self._engine, {"max_metric_calls": self.left}
        if engine.max_cost is not None:
            each = self.evaluation_cost / max(self.spent, 1)
            allowed["max_cost"] = _times(engine.max_cost - self.cost, each)
        if engine.max_time is not None:
            each = self._seconds / max(self._timed, 1)
            allowed["max_time"] = _times(engine.max_time - time.monotonic() + self.began, each)
        return allowed

    def room(self) -> float:
        """The least of those."""
        return min(self.outlook().values())


def _times(left: float, each: float) -> float:
    if left <= 0:
        return 0
    return left // each if each else math.inf
