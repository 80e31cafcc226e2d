"""What a model's calls have taken, and whether the caps allow another."""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from nextprobe.core.errors import InputError
from nextprobe.core.model.errors import LimitReached
from nextprobe.core.model.messages import Usage
from nextprobe.core.model.settings import Model


class Meter:
    """Threads may share it."""

    def __init__(self, model: Model, max_calls: int | None, max_cost: float | None) -> None:
        if max_cost is not None and model.prices is None:
            raise InputError("max_cost needs the model's prices, as in prices=(0.25, 2.0).")
        self._model, self._max_calls, self._max_cost = model, max_calls, max_cost
        self.spent, self._under_way = Usage(), 0
        self._lock = threading.Lock()

    def count(self, usage: Usage) -> None:
        """Add to what is spent. Calls that had no prices are priced at the present ones."""
        priced = self._model.price(usage) if math.isnan(usage.cost) else usage
        with self._lock:
            self.spent = Usage.total([self.spent, priced])

    def check(self) -> None:
        """Raise LimitReached unless one more call is allowed."""
        calls, cost = self._max_calls, self._max_cost
        if calls is not None and self.spent.model_calls + self._under_way >= calls:
            raise LimitReached(f"the limit of {calls} model calls was reached")
        if cost is not None and self.spent.cost >= cost:
            raise LimitReached(f"the cost limit of {cost:g} was reached")

    @contextmanager
    def call(self) -> Iterator[None]:
        """Hold a place under the caps for one call, which is to be counted inside the block."""
        with self._lock:
            self.check()
            self._under_way += 1
        try:
            yield
        finally:
            with self._lock:
                self._under_way -= 1
