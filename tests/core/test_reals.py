"""Nothing turns into a number unnoticed, wherever a user's value comes in."""

import datetime
import math
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_matrix

from nextprobe import InputError, Optimizer, Sandbox, minimize
from nextprobe.evaluators.features import Instance
from nextprobe.evaluators.problem import Problem
from nextprobe.evaluators.program import Function, ProgramFailed
from tests.scripted import adds_one, optimize


class Tensor:
    """Like torch's with a gradient, which NumPy may not read."""

    def __init__(self, value, shape=(1,)):
        self.shape, self.item = shape, lambda: value

    def __array__(self, *_, **__):
        raise RuntimeError("requires grad")


class Length(np.ndarray):
    """Like astropy's quantity, whose unit NumPy drops."""

    unit = "km"

    def __float__(self):
        raise TypeError("only dimensionless quantities")

    def __iter__(self):
        return (np.array(x).view(Length) for x in np.asarray(self))


MISSING = [
    np.ma.masked,
    np.ma.array(-7.0, mask=True),
    np.ma.array([[-7]], mask=True),
    [np.ma.masked],
    pd.NA,
    pd.NaT,
    pd.Series([None], dtype="Float64"),
    np.timedelta64("NaT", "ns"),
]
NO_NUMBERS = [
    "1_0",
    bytearray(b"10"),
    np.array(["10"]),
    np.complex128(1 + 2j),
    np.clongdouble(1 + 2j),
    np.timedelta64(5, "ns"),
    np.array([5], "datetime64[ns]"),
    datetime.timedelta(seconds=5),
    np.array(3.0).view(Length),
    [],
    {0: 1.0},
    csr_matrix([[2.0]]),
    None,
]
TRUTHS = [True, np.False_, np.array([True]), Tensor(True)]
WRAPPERS = [
    Decimal,
    Fraction,
    np.longdouble,
    Tensor,
    np.ma.array,
    lambda x: ([x],),
    lambda x: np.array([Fraction(x)]),
    lambda x: pd.Series([x], index=["units"], dtype="Float64"),
    lambda x: pd.DataFrame([x]),
]


def by_minimize(value):
    return minimize(lambda x: value, [0], budget=1).history.fun[0]


def by_tell(value):
    optimizer = Optimizer([0, 0])
    optimizer.tell([[0, 0]], [value])
    return optimizer.result().history.fun[0]


def by_sweep(value):
    return Instance(Problem("p", lambda x: value, np.ones(1), None), (), 0).clean(np.ones(1))


def by_job(value):
    function = Function("math:fsum", ".", None)
    function._function = lambda x: value
    try:
        return function(np.ones(1))
    except ProgramFailed as failure:
        raise InputError(str(failure)) from None


@pytest.mark.parametrize("read", [by_minimize, by_tell, by_sweep, by_job])
def test_an_objectives_value_is_read_alike_everywhere(read):
    for value in MISSING:
        assert math.isnan(read(value)), value
    for value in NO_NUMBERS + TRUTHS:
        with pytest.raises(InputError, match="must be one real number"):
            read(value)
    assert [read(wrap(2.5)) for wrap in WRAPPERS] == [2.5] * len(WRAPPERS)


def test_a_masked_value_does_not_win():
    result = minimize(lambda x: np.ma.sqrt(x).sum() + 1, [1.0], budget=20, seed=0)
    assert result.fun >= 1 and result.x[0] >= 0
    assert np.isnan(result.history.fun[result.history.x[:, 0] < 0]).all()


@given(st.lists(st.tuples(st.floats(-1e4, 1e4), st.booleans()), min_size=1), st.booleans())
def test_a_history_keeps_its_values_and_fails_where_it_is_masked(cells, as_list):
    data, mask = zip(*cells, strict=True)
    values, points = np.ma.array(data, mask=mask), [[k, 0] for k in range(len(cells))]
    history = Optimizer([0, 0], history=(points, list(values) if as_list else values))
    np.testing.assert_array_equal(history.result().history.fun, values.filled(np.nan))


def test_the_keys_of_a_dict_or_a_table_are_no_values():
    with pytest.raises(InputError, match="2 points but 1 values"):
        Optimizer([0, 0], history=([[0, 0], [1, 1]], {0: 5.0, 1: 6.0}))
    assert Optimizer([0, 0], history=([[0, 0]], pd.DataFrame([5.0]))).result().fun == 5
    with pytest.raises(InputError, match="1 results for 2"):
        optimize("0", None, adds_one(), batch_evaluator=lambda _: {0: 5, 1: 6}, dataset=[1, 2])


@pytest.mark.parametrize(
    "pair",
    [
        np.ma.array([1.0, 2.0], mask=[0, 1]),
        ["1", "1_0"],
        [0.5, True],
        np.array([1, 2], "timedelta64[s]"),
        np.array([1, 2 + 1j]),
        np.array([1.0, 2.0]).view(Length),
    ],
)
def test_points_and_bounds_are_real_numbers(pair):
    for options in (
        {"x0": pair},
        {"scale": pair},
        {"bounds": [pair, pair]},
        {"history": ([pair], [1])},
    ):
        with pytest.raises(InputError, match=r"real number|NaN"):
            Optimizer(**{"x0": [1, 1], **options})


@pytest.mark.parametrize("pair", [{0: 5, 2: 9}, {0, 2}, b"\0\2"])
def test_keys_and_bytes_are_no_bounds(pair):
    for bounds in (pair, [pair]):
        with pytest.raises(InputError, match="pair"):
            Optimizer([1], bounds=bounds)


def test_examples_that_differ_only_in_their_masks_are_scored_apart():
    examples = [np.ma.array([1, 3], mask=mask) for mask in ([0, 1], [1, 0])]
    result = optimize("0", lambda text, example: example.sum(), adds_one(), 8, dataset=examples)
    assert result.best_score == 2


@pytest.mark.parametrize("option", [{"target": True}, {"max_time": np.timedelta64(5, "ns")}])
def test_options_are_real_numbers(option):
    with pytest.raises(InputError, match="number"):
        Optimizer([0], **option)


def test_a_solvers_masked_point_is_not_the_point_under_the_mask(planned, run_here, user_module):
    module = user_module("""
        import numpy as np
        def solve(fun, x0, budget):
            assert np.isnan(fun(hidden := np.ma.array([1, 1], mask=True)))
            return hidden
    """)
    arms = [{"name": "mine", "solver": f"{module}:solve"}]
    [trial] = run_here(planned(arms=arms, names=["ROSENBR"])).trials().itertuples()
    assert trial.status == "completed"
    assert math.isnan(trial.returned) and trial.best == pytest.approx(24.2)


def test_a_text_score_that_is_missing_fails_and_one_that_is_no_number_is_refused():
    for value in MISSING:
        assert optimize("0", lambda t, v=value: v if t == "1" else -1, adds_one(), 2).best_idx == 0
    for value in NO_NUMBERS:
        with pytest.raises(InputError, match="must be one real number"):
            optimize("0", lambda text, v=value: (v, {}), adds_one(), 2)
    assert optimize("0", lambda text: np.bool_(text == "1"), adds_one(), 2).best_score == 1


def test_sub_scores_and_costs_are_real_numbers():
    scores = {"a": np.complex128(1 + 2j), "b": np.timedelta64(5, "ns"), "c": Tensor(2), "d": True}
    result = optimize("0", lambda text: (1, {"scores": scores}), adds_one(), 2)
    assert result.val_aggregate_subscores[0] == {"c": 2, "d": 1}
    with pytest.raises(InputError, match="evaluation_cost must be one real number"):
        optimize("0", lambda text: (1, {"evaluation_cost": "0.02"}), adds_one(), 2)


def test_a_sandbox_gives_nan_for_what_is_masked_and_no_number_for_a_duration():
    code = "import numpy as np\ndef f(text, x): return eval(text)"
    masked = Sandbox().run(code, "f", "[np.ma.array([1, 2], mask=[0, 1]), x]", np.ma.masked)
    assert str(masked.value) == "[[1, nan], nan]"
    for text in ("np.timedelta64(5, 'ns')", "np.clongdouble(1j)"):
        assert "Only plain data" in Sandbox().run(code, "f", text, 0).error
