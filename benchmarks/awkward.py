"""Problems that are not smooth: kinks, steps, plateaus, ripples, many basins and failures."""

from types import SimpleNamespace

import numpy as np

# Each takes the offset z from a hidden centre, in rotated coordinates, and the instance's data.
SHAPES = {
    "kinks": lambda z, d: d.weights @ abs(z),
    "kinks_on_axes": lambda z, d: d.weights @ abs(z @ d.rotation),
    "worst_error": lambda z, d: abs(d.matrix @ z - d.data).max(),
    "total_error": lambda z, d: abs(d.matrix @ z - d.data).sum(),
    "cone": lambda z, d: np.linalg.norm(d.weights * z),
    "ridge": lambda z, d: z[0] ** 2 + 10 * np.linalg.norm(z[1:]),
    "exact_penalty": lambda z, d: (z - 1) @ (z - 1) + 10 * max(z.sum(), 0),
    "stairs": lambda z, d: np.round(4 * z) ** 2 @ d.weights,
    "rounded": lambda z, d: round(bowl(z, d) + 0.1 * z[0] ** 4, 2),
    "well": lambda z, d: min(bowl(z, d), 10 + 3 * len(z)),
    "dimple": lambda z, d: 1 - np.exp(-bowl(z, d) / 3),
    "ripples": lambda z, d: bowl(z, d) + 0.02 * np.sin(300 * d.matrix @ z + d.data).sum(),
    "jitter": lambda z, d: (1 + valley(z, d)) * (1 + 1e-3 * np.sin(1e9 * z.sum())),
    "basins": lambda z, d: z @ z + 3 * (1 - np.cos(2 * np.pi * z)).sum(),
    "jump": lambda z, d: bowl(z, d) + 5 * (z[0] < 0.3),
    "edge": lambda z, d: np.nan if z @ d.towards_start < 0.5 else bowl(z, d),
    "near_edge": lambda z, d: np.nan if z @ d.towards_start < -0.05 else bowl(z, d) + z[0] ** 4,
    "hole": lambda z, d: 1e10 if np.linalg.norm(z + 0.3 * d.towards_start) < 1 else bowl(z, d),
}


def bowl(z, d):
    return z**2 @ d.weights


def valley(z, d):
    return bowl(z, d) + 10 * (z[1] - z[0] ** 2) ** 2


def instance(name, n):
    rng = np.random.default_rng([n, *name.encode()])
    rotation, centre = np.linalg.qr(rng.standard_normal((n, n)))[0], rng.uniform(-2, 2, n)
    offset = 3 * rng.standard_normal(n)
    d = SimpleNamespace(
        rotation=rotation,
        weights=np.geomspace(1, 5, n),
        matrix=rng.standard_normal((3 * n, n)),
        data=rng.standard_normal(3 * n),
        towards_start=rotation @ offset / np.linalg.norm(offset),
    )

    def fun(x):
        return float(SHAPES[name](rotation @ (x - centre), d))

    return {"name": f"{name}_{n}", "fun": fun, "x0": centre + offset}


def problems():
    """Every shape in 2 to 5 variables, for a sweep."""
    return [instance(name, n) for name in SHAPES for n in (2, 3, 4, 5)]
