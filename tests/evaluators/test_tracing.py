import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nextprobe.evaluators.tracing import SymbolicNumpy, UntraceableError, trace

moderate = st.floats(0.1, 5)


def formula(x, numpy):
    inner = numpy.zeros(2)
    inner[0] = np.array([0.0, 1.0, -2.5]).dot(x)
    inner[1] = 2 ** x[0] - 3 / x[1] + (1 - x[2]) ** 2 + np.float64(-1.5) * abs(-x[0])
    return numpy.arctan2(inner[0], 2.0) + numpy.exp(-x[1]) * inner[1] / numpy.sqrt(4.0)


@given(st.tuples(moderate, moderate, moderate))
def test_compiled_code_computes_what_numpy_does(point):
    compiled = trace(lambda x: formula(x, SymbolicNumpy()), 3)
    assert compiled(*point) == pytest.approx(formula(np.array(point), np), rel=1e-12, abs=1e-12)


@pytest.mark.parametrize(
    "function", [lambda x: max(x[0], 1), lambda x: x[0] or 1, lambda x: x[0] * (x[0] == 0)]
)
def test_a_branch_is_not_traced(function):
    with pytest.raises(UntraceableError):
        trace(function, 1)


def test_zero_times_an_overflow_is_not_simplified_away():
    assert np.isnan(trace(lambda x: 0 * (x[0] * x[0]), 1)(1e200))
