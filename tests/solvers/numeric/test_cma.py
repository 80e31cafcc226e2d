import numpy as np
import pytest

from nextprobe.solvers.numeric.methods.cma import Distribution


@pytest.mark.parametrize(("n", "size"), [(2, 6), (5, 9), (10, 40)])
def test_the_distribution_adapts_as_a_reference_implementation_does(n, size):
    reference = pytest.importorskip("cmaes").CMA(np.ones(n), 1.0, seed=0, population_size=size)
    ours = Distribution(np.ones(n), 1.0, np.eye(n), np.zeros(n), np.zeros(n))
    for _ in range(8):
        points = np.array([reference.ask() for _ in range(size)])
        values = points**2 @ np.geomspace(1, 10, n)
        reference.tell(list(zip(points, values, strict=True)))
        ours.adapt(points[values.argsort()])
    drawn = np.array([reference.ask() for _ in range(3000)])
    whitened = (drawn - ours.mean) @ ours.power(-0.5) / ours.sigma
    assert ours.mean == pytest.approx(reference.mean)
    assert np.cov(whitened.T) == pytest.approx(np.eye(n), abs=0.12)
