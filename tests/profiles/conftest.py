import numpy as np
import pandas as pd
import pytest

from nextprobe.profiles.profile_summary import TOTALS
from nextprobe.profiles.results import Results


@pytest.fixture(scope="session")
def results_of():
    """Results from clean values [problem, repetition, arm, evaluation]; the last is returned."""

    def build(values):
        values = np.asarray(values, dtype=float)
        problems, repetitions, arms, budget = values.shape
        names = [f"p{i}" for i in range(problems)], list("abcdef"[:arms])
        axes = [names[0], range(repetitions), names[1], range(1, budget + 1)]
        index = pd.MultiIndex.from_product(
            axes, names=["problem", "repetition", "arm", "evaluation"]
        )
        histories = pd.DataFrame({"clean": values.ravel(), "attempt": 1}, index).reset_index()
        trials = histories[histories["evaluation"] == budget].rename(columns={"clean": "returned"})
        trials = trials.assign(**dict.fromkeys(TOTALS, budget), budget=budget)
        trials = trials.assign(selected=True, status="completed", agent_stop="")
        dimensions = dict.fromkeys(names[0], 1)
        return Results.from_tables([histories], trials, names[1], dimensions, repetitions)

    return build
