"""An instance on a budget, as a benchmark hands it to a solver."""

import math

from nextprobe.core.ledger import UNNAMED, Ledger, Recorder
from nextprobe.core.types import Array
from nextprobe.evaluators.features import Instance


class Budgeted:
    """Charges every call to a ledger, and hands the solver observed values only. An evaluation's
    `details` are its clean value."""

    def __init__(self, instance: Instance, budget: int, recorder: Recorder[Array] | None) -> None:
        self.instance, self.ledger, self.origin = instance, Ledger(budget, recorder), UNNAMED
        self.clean: list[float] = []

    def evaluate(self, point: Array) -> float:
        """The observed value. A call that raises stays charged, with the value NaN."""
        self.ledger.charge(point, self.origin)
        [evaluation], clean, observed = self.ledger.issue(), math.nan, math.nan
        try:
            observed = self.instance.observe(clean := self.instance.clean(point))
        finally:
            self.clean.append(clean)
            self.ledger.settle([evaluation.finished([observed], details=clean)])
        return observed
