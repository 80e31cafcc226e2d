"""How long trials are expected to take, from those that have ended."""

import numpy as np
from numpy.typing import NDArray

from nextprobe.core.types import Array
from nextprobe.tasks.storage.attempts import Row


class Durations:
    """A trial takes its budget times the sum of two rates: its arm's own seconds an evaluation,
    and its problem's. So one trial of each arm and of each problem tells about all."""

    def __init__(self, arms: list[str], budgets: dict[str, int]) -> None:
        self._arms = {arm: place for place, arm in enumerate(arms)}
        self._problems = {problem: place for place, problem in enumerate(budgets)}
        self._budgets = np.array(list(budgets.values()), dtype=float)
        # Seconds, and the evaluations that they were spent on.
        self._by_arm, self._by_problem = np.zeros((len(arms), 2)), np.zeros((len(budgets), 2))

    def learn(self, summary: Row) -> None:
        """Take note of an attempt that came to an end."""
        objective = summary.get("objective_seconds", 0.0)
        if (arm := self._arms.get(summary["arm"])) is not None:
            self._by_arm[arm] += summary["wall_seconds"] - objective, summary["budget"]
        self._by_problem[self._problems[summary["problem"]]] += (
            objective,
            max(summary["evaluations"], 1),
        )

    def timed(self) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """Which arms, and which problems, are known."""
        return self._by_arm[:, 1] > 0, self._by_problem[:, 1] > 0

    def seconds(self) -> Array:
        """[arm, problem]. What is not known is taken to be like the mean of what is."""
        rates = _rates(self._by_arm)[:, None] + _rates(self._by_problem)
        seconds: Array = rates * self._budgets
        return seconds


def _rates(spent: Array) -> Array:
    seconds, evaluations = spent.T
    usual = max(seconds.sum() / max(evaluations.sum(), 1), 1e-9)
    return np.where(evaluations > 0, seconds / np.maximum(evaluations, 1), usual)
