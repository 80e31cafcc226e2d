"""Progress against budget, on a scale that all problems share."""

import numpy as np

from nextprobe.core.types import Array
from nextprobe.profiles.results import Results
from nextprobe.profiles.scores import ORDERS

MOST_DIGITS = ORDERS[-1]


def digits(results: Results, problem: int, evaluations: Array) -> Array:
    """Digits gained after so many evaluations, [counted repetition, arm, step].

    That is -log10 of the share still open of the gap between the start and the best value of any
    arm: at d digits, the targets of tolerances down to 10^-d are met.
    """
    counted = results.counted[problem]
    best = results.best_so_far[problem][counted][:, :, evaluations.astype(int) - 1]
    start = results.start[problem, counted, None, None]
    least = results.least[problem, counted, None, None]
    with np.errstate(all="ignore"):
        share = np.where(best == least, 0, (best - least) / (start - least))
    share = np.clip(np.nan_to_num(share, nan=1), 10.0**-MOST_DIGITS, 1)
    gained: Array = np.log10(1 / share)
    return gained


def mean_digits(results: Results, most_steps: int = 100) -> tuple[Array, Array]:
    """Steps in evaluations a variable, and the mean digits gained by then, [arm, step]."""
    factor = results.best_so_far[0].shape[2] // int(results.dimensions[0])
    steps = np.unique(np.linspace(1, factor, most_steps).round())
    gained = np.concatenate(
        [digits(results, problem, steps * size) for problem, size in enumerate(results.dimensions)]
    )
    return steps, gained.sum(axis=0) / max(len(gained), 1)
