"""A solver and some problems of your own, which lab.toml names."""

from functools import partial

import numpy as np


def hill_climb(fun, x0, budget):
    """Take random steps, longer after a success and shorter after a failure."""
    best, least, step = x0, fun(x0), 1.0
    for _ in range(budget - 1):
        x = best + step * np.random.standard_normal(x0.size)  # noqa: NPY002 (a sweep seeds it)
        if (value := fun(x)) < least:
            best, least, step = x, value, 1.5 * step
        else:
            step *= 0.9
    return best


def misfit(curve, truth, x):
    times = np.linspace(0, 3, 20)
    return np.sum((curve(times, *x) - curve(times, *truth)) ** 2)


def problems():
    """Recover the parameters of three curves."""
    curves = {
        "decay": (lambda t, a, b: a * np.exp(-b * t), [2.0, 0.7]),
        "wave": (lambda t, a, b: a * np.sin(b * t), [1.5, 1.6]),
        "growth": (lambda t, a, b, c: a * np.tanh(b * t - c), [3.0, 2.0, 2.5]),
    }
    return [
        {"name": name, "fun": partial(misfit, curve, truth), "x0": np.ones(len(truth))}
        for name, (curve, truth) in curves.items()
    ]
