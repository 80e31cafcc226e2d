import numpy as np
import pytest


class Counted:
    """An objective that remembers where it was called."""

    def __init__(self, fun):
        self.fun, self.calls = fun, []

    def __call__(self, x):
        self.calls.append(np.array(x))
        return self.fun(x)


@pytest.fixture
def counted():
    return Counted
