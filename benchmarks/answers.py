"""Whether `minimize` tells the truth about its answers, on simulated problems.

python benchmarks/answers.py [PART [RUNS]]    # coverage, plateau, convergence or edge
"""

import math
import sys
import zlib

import numpy as np

from nextprobe import minimize


def bowl(x):
    return float((x - 1) @ (x - 1) + 1)


def valley(x):
    return float(
        10 * (x[1:] - x[:-1] ** 2) @ (x[1:] - x[:-1] ** 2) + (1 - x[:-1]) @ (1 - x[:-1]) + 1
    )


def cone(x):
    return float(np.abs(x - 1).sum() + 1)


def error_rate(x):
    return 0.5 - 0.4 * math.exp(-(x - 1) @ (x - 1) / 4)


# A kind of noise has true functions, and a way to observe one's value.
NOISES = {
    "additive": ((bowl, valley, cone), lambda f, rng: f + 0.1 * rng.standard_normal()),
    "slight": ((bowl, valley, cone), lambda f, rng: f + 1e-4 * rng.standard_normal()),
    "relative": ((bowl, valley, cone), lambda f, rng: f * (1 + 0.2 * rng.standard_normal())),
    "heavy tails": ((bowl, valley, cone), lambda f, rng: f + 0.05 * rng.standard_t(3)),
    "counts": ((bowl, valley), lambda f, rng: float(rng.poisson(min(5 * f, 1e15)))),
    "error rate": ((error_rate,), lambda f, rng: rng.binomial(40, f) / 40),
}


def coverage(kind, runs, **options):
    """The share of runs in which fun ± 2 fun_error holds the truth, and the median of fun_error
    and of the answer's excess over the minimum, both in deviations of the noise."""
    shapes, observe = NOISES[kind]
    held, errors, excesses = [], [], []
    for seed in range(runs):
        rng, shape, n = np.random.default_rng(seed), shapes[seed % len(shapes)], 2 + seed % 4
        factor = 5 if kind == "counts" else 1

        def fun(x, shape=shape, rng=rng):
            return observe(shape(x), rng)

        budget = int(rng.choice([10, 25, 50])) * n
        result = minimize(fun, rng.uniform(-1, 0.5, n), budget=budget, seed=seed, **options)
        deviation = np.std([fun(result.x) for _ in range(200)])
        held.append(abs(result.fun - factor * shape(result.x)) <= 2 * result.fun_error)
        errors.append(result.fun_error / deviation)
        excesses.append(factor * (shape(result.x) - shape(np.ones(n))) / deviation)
    return float(np.mean(held)), float(np.median(errors)), float(np.median(excesses))


def plateau(runs):
    """An error rate counted from 20 cases, which is a half far from its one dip. The shares of runs
    that claim success on the plateau, and that end well inside the dip."""
    false, found = [], []
    for seed in range(runs):
        rng = np.random.default_rng(seed)

        def truth(x):
            return 0.5 - 0.4 * math.exp(-(x - 2) @ (x - 2))

        result = minimize(lambda x, r=rng: r.binomial(20, truth(x)) / 20, [0, 0], seed=seed)
        false.append(result.success and truth(result.x) > 0.45)
        found.append(truth(result.x) < 0.25)
    return float(np.mean(false)), float(np.mean(found))


def decades(x):
    return float(((np.log10(x) - [-7.5, 1.0, -4.0][: len(x)]) ** 2).sum())


def narrow_peak(x):
    return float(0.1 * (x - 3) @ (x - 3) - 3 * math.exp(-(x - 0.1) @ (x - 0.1) / 8e-4))


# The function, the middle and spread of its starts, its bounds, and a value that counts as solved.
HARD = {
    "twelve decades": (decades, [1.0], 0.3, [(1e-9, 1e3)], 1e-3),
    "twelve decades, 3 variables": (decades, [1.0] * 3, 0.3, [(1e-9, 1e3)] * 3, 1e-3),
    "curved kink": (
        lambda x: 100 * abs(x[1] - x[0] ** 2) + (1 - x[0]) ** 2,
        [-1, 1],
        0.3,
        None,
        0.01,
    ),
    "straight kink": (
        lambda x: 100 * abs(x[0] - 2 * x[1]) + abs(sum(x) - 9),
        [0, 1],
        0.3,
        None,
        0.01,
    ),
    "cusp": (
        lambda x: abs(x[1] - x[0] ** 2) ** 0.5 + 0.1 * abs(1 - x[0]),
        [-1, 1],
        0.3,
        None,
        0.01,
    ),
    "largest of five": (lambda x: np.abs(np.cumsum(x - 1)).max(), [0] * 5, 0.3, None, 0.01),
    "kinked minimum": (lambda x: cone(x) - 1, [0, 0], 0.3, None, 1e-4),
    "narrow peak": (narrow_peak, [0], 0.005, None, -0.5),
}


def convergence(name, runs, factor=150):
    """The shares of runs that claim success unsolved, that solve it, and that claim so rightly."""
    fun, middle, spread, bounds, solved = HARD[name]
    outcomes = []
    for seed in range(runs):
        x0 = middle + spread * np.random.default_rng(seed).uniform(-1, 1, len(middle))
        result = minimize(fun, x0, bounds=bounds, budget=factor * len(x0), seed=seed)
        good = result.fun < solved
        outcomes.append((result.success and not good, good, result.success and good))
    return np.mean(outcomes, axis=0).tolist()


# The function, where it works, the start's size, and the minimum.
EDGES = {
    "disc": (lambda x: x[0] - x[1], lambda x: x @ x <= 1, 2, -(2**0.5)),
    "ball of 4": (lambda x: x.sum(), lambda x: x @ x <= 1, 4, -2.0),
    "ellipse": (lambda x: -x.sum(), lambda x: x[0] ** 2 / 9 + 4 * x[1] ** 2 <= 1, 2, -(9.25**0.5)),
    "half-space": (lambda x: (x - 2) @ (x - 2), lambda x: x @ [1, 2, 2] <= 1, 3, 9.0),
    "hole": (
        lambda x: (x - [2, 0.5]) @ (x - [2, 0.5]),
        lambda x: np.hypot(*(x - [2, 0])) >= 1,
        2,
        0.25,
    ),
    "corner": (lambda x: -x.sum(), lambda x: max(x[0], x[1] + x[0] / 2) <= 1, 2, -1.5),
    "by chance": (valley, lambda x: zlib.crc32(x.tobytes()) % 4, 3, 1.0),
}


def edge(name, runs):
    """With 50 n calls: the median and the worst relative error, and the mean and the largest share
    of failed calls."""
    fun, works, n, least = EDGES[name]
    errors, failures = [], []
    for seed in range(runs):
        x0 = np.random.default_rng(seed).uniform(-0.2, 0.2, n) * bool(seed)
        result = minimize(lambda x: fun(x) if works(x) else math.nan, x0, seed=seed)
        errors.append(abs(result.fun / least - 1))
        failures.append(np.isnan(result.history.fun).mean())
    return np.median(errors), max(errors), np.mean(failures), max(failures)


def main(part="", runs=0):
    def show(title, name, figures):
        print(f"{title:12}{name:28}", *(f"{figure:9.3g}" for figure in figures), flush=True)

    for kind in NOISES if part in ("", "coverage") else ():
        show("coverage", kind, coverage(kind, runs or 200))
    if part in ("", "plateau"):
        show("plateau", "", plateau(runs or 100))
    for name in HARD if part in ("", "convergence") else ():
        show("convergence", name, convergence(name, runs or 20))
    for name in EDGES if part in ("", "edge") else ():
        show("edge", name, edge(name, runs or 20))


if __name__ == "__main__":
    main(*sys.argv[1:2], *map(int, sys.argv[2:3]))
