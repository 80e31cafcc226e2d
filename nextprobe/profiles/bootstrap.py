"""How much of a score is owed to the choice of problems."""

import numpy as np

from nextprobe.core.types import Array
from nextprobe.profiles.scores import Areas

RESAMPLES = 5000
DRAWS_AT_ONCE = 100


def resample(areas: Areas, seed: int) -> Array:
    """Scores [draw, arm] on problems drawn with replacement, normalized anew in each draw.

    A problem comes with all its repetitions and arms, since those are not independent.
    """
    problems = areas.reached.shape[1]
    rng, chances = np.random.default_rng(seed), np.full(problems, 1 / problems)
    draws = []
    for _ in range(RESAMPLES // DRAWS_AT_ONCE):
        weights = rng.multinomial(problems, chances, size=DRAWS_AT_ONCE).astype(float)
        draws.append(areas.weighted(weights).mean(axis=0))
    return np.concatenate(draws)


def interval(draws: Array, among: int = 1) -> Array:
    """The 95% percentile interval over the first axis, as [low, high]. One `among` several is
    widened so that all hold at once (Bonferroni)."""
    return np.quantile(draws, [0.025 / among, 1 - 0.025 / among], axis=0)
