"""A controller with no judgement, to measure what a controller's choices are worth."""

import numpy as np

from nextprobe.solvers.numeric.controller import Call, View
from nextprobe.solvers.numeric.tools import METHODS

MOVES = ("model_step", "newton_jump", "repair", "poll_set")
ALLOWANCES = (5, 10)  # For each variable, as the agent is advised.
RESET_SHARE = 0.1


class RandomTools:
    """Picks evenly among the search tools that need no points to be made up."""

    def __init__(self, seed: int) -> None:
        self._rng = np.random.default_rng([seed, 1])

    def decide(self, run: View) -> Call:
        tool = str(self._rng.choice([*METHODS, *MOVES]))
        if tool in MOVES:
            return Call(tool)
        size = run.look("situation")["variables"]
        allowance = self._rng.integers(size * ALLOWANCES[0], size * ALLOWANCES[1] + 1)
        reset = self._rng.random() < RESET_SHARE
        return Call(tool, {"allowance": int(allowance), "reset": bool(reset)})
