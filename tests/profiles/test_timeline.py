import math

import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from nextprobe.profiles.timeline import (
    LEAST_GAIN,
    Stall,
    Step,
    find_stalls,
    place,
    shortest_stall,
)


def by_evaluation(values):
    return pd.Series(values, index=range(1, len(values) + 1), dtype=float)


def test_a_crawl_is_a_stall_and_steady_progress_is_not():
    crawl = [10 - 0.001 * k for k in range(13)]
    descent = [2.0**-k for k in range(30)]
    assert find_stalls(by_evaluation([20, *crawl, *descent]), 1) == [Stall(3, 14)]
    assert find_stalls(by_evaluation([20, *crawl[1:], *descent]), 1) == []


@given(
    st.lists(st.tuples(st.floats(-1e9, 1e9) | st.just(math.inf), st.integers(1, 20)), min_size=1)
)
def test_stalls_are_long_apart_and_without_progress(stretches):
    best = by_evaluation([value for value, count in stretches for _ in range(count)]).cummin()
    stalls, lowest = find_stalls(best, 1), best.min()
    for stall, following in zip(stalls, [*stalls[1:], Stall(len(best) + 2, 0)], strict=False):
        assert stall.first + shortest_stall(1) - 1 <= stall.last < following.first - 1
        before, after = best[stall.first - 1], best[stall.last]
        assert before == after or after - lowest >= (1 - LEAST_GAIN) * (before - lowest)


def test_steps_fall_on_their_evaluations_and_switches_are_named():
    frame = pd.DataFrame({"call": [0, 1, 1, 2, 3, 4, 4, 5]}, index=range(1, 9))
    steps = [
        Step("situation"),
        Step("poll", 1, by="A"),
        Step("poll", 2, by="A"),
        Step("history"),
        Step("poll", 3, {"reset": True}, by="A"),
        Step("taylor", 4, by="A"),
        Step("taylor", 5, by="B"),
    ]
    events = place(steps, frame, by_evaluation([9, 8, 8, 8, 8, 8, 1, 1]), [Stall(4, 6)])
    assert [(e.last, e.spent, e.improved, e.switch, bool(e.stalls)) for e in events] == [
        (1, 0, False, "", False),
        (3, 2, True, "", False),
        (4, 1, False, "", True),
        (4, 0, False, "", False),
        (5, 1, False, "reset", False),
        (7, 2, True, "switch from poll", False),
        (8, 1, False, "B takes over", False),
    ]
