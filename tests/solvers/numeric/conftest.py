import numpy as np
import pytest

from nextprobe.core.ledger import Origin
from nextprobe.solvers.numeric.environment import Environment
from nextprobe.solvers.numeric.space import make_space


class Counted:
    """An objective that remembers where it was called."""

    def __init__(self, fun):
        self.fun, self.calls = fun, []

    def __call__(self, x):
        self.calls.append(np.array(x))
        return self.fun(x)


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
def counted():
    return Counted


@pytest.fixture
def script():
    return Script


@pytest.fixture
def sampled():
    """An environment whose history is a function's values at the origin and around it."""

    def make(fun, dimension, count, bounds=None, seed=0):
        rng = np.random.default_rng(seed)
        env = Environment(make_space(np.zeros(dimension), bounds, 1.0), 1000, rng)
        for point in [np.zeros(dimension), *rng.uniform(-1, 1, (count, dimension))]:
            point = env.space.clip(point)
            env.history.add(point, float(fun(point)), Origin("given", 0))
        return env

    return make
