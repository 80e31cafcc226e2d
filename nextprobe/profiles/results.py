"""The selected attempts of a sweep, as the arrays that scores are computed from."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from nextprobe.core.types import Array

TRIAL = ["problem", "repetition", "arm"]


@dataclass(frozen=True)
class Results:
    """Axes run problem, repetition, arm. All values are clean, and NaN stands for none."""

    arms: list[str]
    problems: list[str]
    dimensions: Array
    best_so_far: list[Array]
    """For each problem, [repetition, arm, evaluation], carried on to the end of the budget."""
    trials: pd.DataFrame
    """A row for each trial, in the order of the axes."""

    @classmethod
    def from_tables(
        cls,
        histories: Iterable[pd.DataFrame],
        trials: pd.DataFrame,
        arms: Sequence[str],
        dimensions: Mapping[str, int],
        repetitions: int,
    ) -> Self:
        """Gather the selected attempts of the given arms, problems and repetitions."""
        grid = pd.MultiIndex.from_product([list(dimensions), range(repetitions), arms], names=TRIAL)
        chosen = trials[trials["selected"]].set_index(TRIAL).reindex(grid)
        if missing := int(chosen["attempt"].isna().sum()):
            raise ValueError(f"{missing} trials have no result yet.")

        # All histories end to end, each padded to its budget.
        budgets = chosen["budget"].to_numpy(dtype=int)
        ends = np.cumsum(budgets)
        values, attempts = np.full(ends[-1], np.nan), chosen["attempt"].to_numpy()
        for part in histories:
            row = grid.get_indexer(pd.MultiIndex.from_frame(part[TRIAL]))
            evaluation = part["evaluation"].to_numpy()
            counts = (row >= 0) & (part["attempt"].to_numpy() == attempts[row])
            counts &= (evaluation >= 1) & (evaluation <= budgets[row])  # The audit names the rest.
            places = (ends - budgets)[row] + evaluation - 1
            values[places[counts]] = part["clean"].to_numpy()[counts]

        a_problem = repetitions * len(arms)
        best_so_far = [
            np.fmin.accumulate(block.reshape(repetitions, len(arms), -1), axis=2)
            for block in np.split(values, ends[a_problem - 1 : -1 : a_problem])
        ]
        sizes = np.array(list(dimensions.values()), dtype=float)
        return cls(list(arms), list(dimensions), sizes, best_so_far, chosen.reset_index())

    def column(self, name: str) -> Array:
        """A column of the trials, as [problem, repetition, arm]."""
        values: Array = self.trials[name].to_numpy(dtype=float)
        return values.reshape(len(self.problems), -1, len(self.arms))

    @cached_property
    def final(self) -> Array:
        """Each trial's best value."""
        return np.array([block[:, :, -1] for block in self.best_so_far])

    @cached_property
    def start(self) -> Array:
        """The value at the start, [problem, repetition]."""
        return np.array([np.fmin.reduce(block[:, :, 0], axis=1) for block in self.best_so_far])

    @cached_property
    def least(self) -> Array:
        """The best value that any arm found, [problem, repetition]."""
        least: Array = np.fmin.reduce(self.final, axis=2)
        return least

    @cached_property
    def counted(self) -> NDArray[np.bool_]:
        """Where the start is finite. Elsewhere no target can be set, and no arm scores."""
        return np.isfinite(self.start)
