"""The stages of an evaluation, and the score for each way that it can end."""

from typing import Any

STAGES = ("parse", "construct", "compile", "run", "rules", "correctness", "timing")
UNJUDGED, PASSED = "unjudged", "passed"
STEP, NOT_TIMED, NOT_TIMED_AND_SPILLING = 0.01, 0.1, 0.05
GARBLED = "It tampers with the code that watches it."


class Rejected(Exception):
    """A candidate gets no further than this stage. `facts` join the side information."""

    def __init__(self, stage: str, error: str, **facts: Any) -> None:
        super().__init__(error)
        self.stage, self.facts = stage, facts

    @property
    def score(self) -> float:
        """Below 0, and the less so the further it got; 0 if nothing is known against it."""
        if self.stage == UNJUDGED:
            return 0.0
        return round(STEP * (STAGES.index(self.stage) - len(STAGES)), 2)


def timed_score(speedup: float) -> float:
    """One half at parity. It stays below 1, so that no single operation dominates a mean."""
    return speedup / (1 + speedup)
