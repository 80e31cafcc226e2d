"""How a run ended, and its answer."""

import math
from collections import Counter
from enum import IntEnum

import numpy as np
from scipy.optimize import OptimizeResult

from nextprobe.solvers.numeric.environment import Environment
from nextprobe.solvers.numeric.local import best_estimate

SAME_MINIMUM = 1e-2  # In scales.


class Status(IntEnum):
    """Why a run ended. 99 is SciPy's code for a callback."""

    TARGET = 0
    BUDGET = 1
    TIME = 2
    CONTROLLER = 3
    ALL_FAILED = 4
    RUNNING = 5
    GIVEN_UP = 6
    CALLBACK = 99


ENDINGS = {
    Status.TARGET: "The target was reached",
    Status.BUDGET: "The budget is spent",
    Status.TIME: "The time is up",
    Status.CONTROLLER: "The search has nothing more to try",
    Status.RUNNING: "The run has not ended",
    Status.GIVEN_UP: "The run has ended early",
    Status.CALLBACK: "The callback stopped the run",
}


def make_result(env: Environment, status: Status, target: float | None) -> OptimizeResult:
    """`success` means that the target was reached or, with none, that the search converged."""
    history, best = env.history, best_estimate(env)
    if best.value == math.inf:
        x, value, success, message = env.space.start, math.nan, False, _failure_message(env)
        status = Status.ALL_FAILED if len(history) else status
    else:
        x, value = history.points[best.row], best.value
        success, verdict = _verdict(env, status, target)
        message = f"{ENDINGS[status]}{verdict}."
        if failed := int(np.isinf(history.values).sum()):
            message += f" {failed} of {len(history)} evaluations failed."
    return OptimizeResult(
        x=env.space.expand(x),
        fun=value,
        fun_error=best.error,
        success=success,
        status=int(status),
        message=message,
        noisy=bool(env.noisy),
        chosen_by=dict(Counter(origin.chosen_by for origin in history.origins)),
        history=history.copy(),
    )


def _verdict(env: Environment, status: Status, target: float | None) -> tuple[bool, str]:
    if status in (Status.TARGET, Status.CALLBACK):
        return status == Status.TARGET, ""
    if target is not None:
        return False, "; the target was not reached"
    if not env.dimension:
        return True, "; the bounds fix every variable"
    if len(env.history) > 1 and env.history.values.max() == env.history.least:
        return False, "; every evaluation gave the same value, so there was nothing to follow"
    if _has_converged(env):
        return True, "; the search has converged" + " as far as the noise allows" * bool(env.noisy)
    return False, "; the search has not converged, so more evaluations may do better"


def _has_converged(env: Environment) -> bool:
    if env.minimum is None:
        return False
    history = env.history
    level = float(history.values[env.minimum])
    near = np.abs((history.points[env.minimum] - env.incumbent) / env.scale).max() < SAME_MINIMUM
    return bool(near or level - history.least <= 1e-6 * abs(level) + 6 * env.noise_deviation)


def _failure_message(env: Environment) -> str:
    history = env.history
    if not len(history):
        return "No evaluation has finished."
    last = len(history) - 1
    cause = history.errors.get(last) or f"the value was {history.observed[last]}"
    return (
        f"All {len(history)} evaluations failed (NaN, infinity or an error), the last because "
        f"{cause}. Check the objective, or give a start at which it works."
    )
