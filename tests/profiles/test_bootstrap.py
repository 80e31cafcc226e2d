import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from nextprobe.profiles import bootstrap
from nextprobe.profiles.scores import Areas


def random_work(seed):
    rng = np.random.default_rng(seed)
    work = rng.integers(1, 100, (10, 6, 3, 4)).astype(float)
    return np.where(rng.random(work.shape) < rng.random(), np.nan, work)


@given(st.integers(0, 1000), st.lists(st.integers(0, 5), min_size=6, max_size=6))
def test_a_draw_scores_as_a_sweep_of_the_drawn_problems_would(seed, drawn):
    work = random_work(seed)
    weights = np.bincount(drawn, minlength=6)[None].astype(float)
    np.testing.assert_allclose(
        Areas.performance(work).weighted(weights)[:, 0],
        Areas.performance(work[:, drawn]).by_tolerance(),
        atol=1e-12,
    )


def test_whole_problems_are_drawn_5000_times_and_repeatably():
    # Each arm alone solves one problem of two, so a draw scores it 0 or 1: 0 in a quarter.
    work = np.full((10, 2, 7, 2), np.nan)
    work[:, 0, :, 0] = work[:, 1, :, 1] = 5
    draws = bootstrap.resample(Areas.performance(work), seed=0)
    assert draws.shape == (5000, 2)
    assert set(draws.ravel()) == {0, 1}
    np.testing.assert_allclose(draws.mean(axis=0), 0.75, atol=0.02)
    np.testing.assert_array_equal(draws, bootstrap.resample(Areas.performance(work), seed=0))
