import numpy as np
import pytest

from nextprobe.core.ledger import Evaluation, Ledger
from nextprobe.solvers.numeric.environment import Environment
from nextprobe.solvers.numeric.space import make_space


class Script:
    """A controller that makes the given calls; a function among them sees the run first."""

    def __init__(self, *steps):
        self.steps, self.outcomes = list(steps), ()

    def decide(self, run):
        self.outcomes = run.calls
        while self.steps:
            step = self.steps.pop(0)
            if not callable(step):
                return step
            step(run)
        return None


@pytest.fixture
def script():
    return Script


@pytest.fixture
def sampled():
    """An environment whose history is a function's values at the origin and around it."""

    def make(fun, dimension, count, bounds=None, seed=0):
        rng = np.random.default_rng(seed)
        env = Environment(make_space(np.zeros(dimension), bounds, 1.0), Ledger(1000), rng)
        for point in [np.zeros(dimension), *rng.uniform(-1, 1, (count, dimension))]:
            point = env.space.clip(point)
            env.history.add(Evaluation(0, point).finished([float(fun(point))]))
        return env

    return make
