"""Problems of the kind that users bring: curve fits, likelihoods, controllers and designs.

They are in their natural units, and start from a plausible guess. The data are simulated.
`build(name, seed)` draws new data and a new guess for every seed.
"""

import math

import numpy as np
from scipy.linalg import expm, solve_continuous_lyapunov
from scipy.signal import lfilter
from scipy.special import betaln, expit, gammaln

MAKERS = {}


def build(name, seed):
    """The objective and the start. Every guess is off by a further 20% or so."""
    rng = np.random.default_rng([seed, *name.encode()])
    objective, guess = MAKERS[name](rng)

    def fun(x):
        with np.errstate(all="ignore"):
            try:
                return float(objective(np.asarray(x, float)))
            except (ArithmeticError, ValueError):
                return math.nan

    return fun, np.array(guess, float) * np.exp(0.2 * rng.standard_normal(len(guess)))


def problem(maker):
    MAKERS[maker.__name__] = maker
    return maker


def curve_fit(name, model, grid, truth, guess):
    def maker(rng):
        clean = model(grid, *truth)
        data = clean + 0.02 * clean.std() * rng.standard_normal(len(grid))
        return lambda p: np.sum((model(grid, *p) - data) ** 2), guess

    MAKERS[name] = maker


curve_fit(
    "enzyme_kinetics",
    lambda s, top, half: top * s / (half + s),
    np.geomspace(0.02, 1.1, 12),
    (212, 0.064),
    (120, 0.2),
)
curve_fit(
    "dose_response",
    lambda d, low, high, middle, slope: low + (high - low) / (1 + (d / middle) ** slope),
    np.geomspace(0.1, 300, 20),
    (4, 96, 7.5, 1.4),
    (0, 80, 20, 1),
)
curve_fit(
    "drug_absorption",
    lambda t, ka, ke, volume: 500 * ka / (volume * (ka - ke)) * (np.exp(-ke * t) - np.exp(-ka * t)),
    np.geomspace(0.25, 24, 14),
    (1.5, 0.09, 32),
    (1, 0.2, 50),
)
curve_fit(
    "ring_down",
    lambda t, size, decay, omega, phase: size * np.exp(-decay * t) * np.cos(omega * t + phase),
    np.linspace(0, 4, 60),
    (2.4, 0.6, 3.1, 0.4),
    (1.5, 1, 2.7, 0),
)
curve_fit(
    "spectral_line",
    lambda w, height, at, width, base: base + height / (1 + ((w - at) / width) ** 2),
    np.linspace(0, 100, 80),
    (850, 46, 9, 120),
    (600, 50, 15, 50),
)
curve_fit(
    "reaction_rate",
    lambda t, rate, energy: rate * np.exp(-energy / 8.314 * (1 / t - 1 / 350)),
    np.linspace(300, 400, 15),
    (3.2e-3, 52000),
    (1e-3, 40000),
)
curve_fit(
    "soil_retention",
    lambda h, dry, wet, a, n: dry + (wet - dry) / (1 + (a * h) ** n) ** (1 - 1 / n),
    np.geomspace(1, 15000, 18),
    (0.07, 0.43, 0.036, 1.56),
    (0.1, 0.5, 0.01, 2),
)
curve_fit(
    "battery_relaxation",
    lambda t, v, a, fast, b, slow: v - a * np.exp(-t / fast) - b * np.exp(-t / slow),
    np.geomspace(1, 3000, 40),
    (3.71, 0.04, 18, 0.025, 420),
    (3.6, 0.02, 10, 0.02, 200),
)
curve_fit(
    "hardening",
    lambda e, initial, gain, rate: initial + gain * (1 - np.exp(-rate * e)),
    np.linspace(0, 0.2, 25),
    (310, 240, 17),
    (250, 400, 8),
)
curve_fit(
    "yield_curve",
    lambda t, a, b, c, k: a + (b + c) * k / t * (1 - np.exp(-t / k)) - c * np.exp(-t / k),
    np.geomspace(0.25, 30, 14),
    (4.5, -2.2, 2.8, 1.9),
    (3, -1, 1, 1),
)
curve_fit(
    "two_peaks",
    lambda x, a, m, s, b, n, t, base: (
        base + a * np.exp(-(((x - m) / s) ** 2)) + b * np.exp(-(((x - n) / t) ** 2))
    ),
    np.linspace(0, 10, 80),
    (5, 3.5, 1.2, 3, 6.5, 1.6, 0.4),
    (4, 3, 2, 4, 7, 2, 0),
)


@problem
def censored_weibull(rng):
    life = 1400 * rng.weibull(1.8, 80)
    t, failed = np.minimum(life, 1800), life < 1800

    def cost(p):
        hazard = np.log(p[0] / p[1]) + (p[0] - 1) * np.log(t / p[1])
        return np.sum((t / p[1]) ** p[0]) - hazard[failed].sum()

    return cost, (1, 900)


@problem
def logistic_regression(rng):
    age, dose = rng.normal(50, 12, 200), rng.uniform(0, 2, 200)
    x = np.column_stack([np.ones(200), age, dose, rng.random(200) < 0.4])
    y = rng.random(200) < expit(x @ (-4, 0.06, 0.9, -0.7))
    return lambda b: np.sum(np.logaddexp(0, x @ b) - y * (x @ b)), (0, 0, 0, 0)


@problem
def poisson_regression(rng):
    x = np.column_stack([np.ones(150), rng.standard_normal((150, 7)) + rng.random((150, 1)) * 2])
    y = rng.poisson(np.exp(x @ rng.normal(0.1, 0.25, 8)))
    return lambda b: np.sum(np.exp(x @ b) - y * (x @ b)), np.zeros(8)


@problem
def garch(rng):
    returns, variance = np.zeros(600), 1e-4
    for i, shock in enumerate(rng.standard_normal(600)):
        returns[i] = math.sqrt(variance) * shock
        variance = 6e-6 + 0.12 * returns[i] ** 2 + 0.82 * variance

    def cost(p):
        drive = np.r_[returns.var(), p[0] + p[1] * returns[:-1] ** 2]
        variance = lfilter([1], [1, -p[2]], drive)
        return np.sum(np.log(variance) + returns**2 / variance) / 2

    return cost, (2e-5, 0.1, 0.6)


@problem
def normal_mixture(rng):
    x = np.where(rng.random(250) < 0.36, rng.normal(54, 6, 250), rng.normal(80, 6, 250))

    def cost(p):
        a, b = (np.exp(-(((x - m) / s) ** 2) / 2) / s for m, s in (p[1:3], p[3:5]))
        return -np.log(expit(p[0]) * a + expit(-p[0]) * b).sum()

    return cost, (0, 50, 12, 85, 12)


@problem
def flood_maxima(rng):
    x = 320 + 90 * (rng.exponential(size=70) ** -0.12 - 1) / 0.12

    def cost(p):
        t = 1 + p[2] * (x - p[0]) / p[1]
        return np.sum(np.log(p[1]) + (1 + 1 / p[2]) * np.log(t) + t ** (-1 / p[2]))

    return cost, (300, 150, 0.05)


@problem
def robust_regression(rng):
    x = rng.uniform(0, 10, 100)
    y = 3 + 0.7 * x + 0.5 * rng.standard_t(3, 100)

    def cost(p):
        z, dof = (y - p[0] - p[1] * x) / np.exp(p[2]), np.exp(p[3])
        each = (dof + 1) / 2 * np.log1p(z * z / dof) + p[2] + p[3] / 2 + betaln(0.5, dof / 2)
        return each.sum()

    return cost, (0, 1, 0, 1.5)


@problem
def overdispersed_counts(rng):
    y = rng.negative_binomial(2.5, 0.15, 150)

    def cost(p):
        size, chance = p[0], p[0] / (p[0] + p[1])
        each = gammaln(y + size) - gammaln(size) + size * np.log(chance) + y * np.log1p(-chance)
        return -each.sum()

    return cost, (1, 8)


@problem
def kernel_hyperparameters(rng):
    x = rng.random((30, 2))
    y = np.sin(5 * x[:, 0]) + x[:, 1] ** 2 + 0.1 * rng.standard_normal(30)
    gaps = (x[:, None] - x) ** 2

    def cost(p):
        kernel = np.exp(p[2] - gaps @ np.exp(-2 * p[:2]) / 2) + np.exp(p[3]) * np.eye(30)
        factor = np.linalg.cholesky(kernel)
        return np.sum(np.linalg.solve(factor, y) ** 2) / 2 + np.log(factor.diagonal()).sum()

    return cost, (0, 0, 0, -1)


@problem
def pid_with_dead_time(rng):
    first, second = np.exp(-0.1 / rng.uniform((2, 0.5), (4, 1)))
    plant = np.poly([first, second])
    delayed = np.r_[np.zeros(7), 2 * (1 - first) * (1 - second)]
    add = np.polynomial.polynomial.polyadd

    def cost(k):
        pid = np.array([k[0] + 0.1 * k[1] + 10 * k[2], -k[0] - 20 * k[2], 10 * k[2]])
        open_loop = np.convolve(plant, [1, -1])
        error = lfilter(open_loop, add(open_loop, np.convolve(delayed, pid)), np.ones(300))
        return 0.1 * np.sum((1 + 0.1 * np.arange(300)) * error**2) + 0.01 * k @ k

    return cost, (0.5, 0.1, 0.1)


@problem
def saturating_heater(rng):
    gain = rng.uniform(60, 90)

    def cost(k):
        core = sensor = integral = total = 0.0
        kp, ki = k.tolist()
        for second in range(0, 600, 4):
            error = 35 - sensor
            integral += 4 * error
            power = (1 + math.tanh(2 * (kp * error + ki * integral) - 1)) / 2
            core += 4 * (gain * power - core - 10 * (second > 300)) / 90
            sensor += 4 * (core - sensor) / 20
            total += error * error * (1 + second / 60)
        return total

    return cost, (0.02, 2e-4)


def quadratic_cost(closed_loop, weight, disturbance):
    """The steady-state cost of a linear system; undefined where it is unstable."""
    if np.linalg.eigvals(closed_loop).real.max() >= 0:
        return math.nan
    return np.vdot(weight, solve_continuous_lyapunov(closed_loop, -disturbance))


@problem
def crane_feedback(rng):
    swing = 9.81 / rng.uniform(2, 5)
    a = np.array([[0, 1, 0, 0], [0, -0.1, 2, 0], [0, 0, 0, 1], [0, 0, -1.2 * swing, -0.05]])
    b = np.array([0, 1, 0, -swing / 9.81])

    def cost(k):
        weight = np.diag([10, 1, 100, 1]) + np.outer(k, k)
        return quadratic_cost(a - np.outer(b, k), weight, np.eye(4))

    return cost, (1, 1, 0, 0)


@problem
def suspension(rng):
    body, wheel, tyre = rng.uniform(250, 400), 40, 180000

    def cost(p):
        force = np.array([-p[0], -p[1], 0, p[1]])
        a = np.array([[0, 1, 0, -1], force / body, [0, 0, 0, 1], -force / wheel])
        a[3, 2] = -tyre / wheel
        weight = np.outer(force, force) / body**2 + np.diag([3000, 0, 30000, 0])
        weight[0, 0] += 2e11 / p[0] ** 2
        return quadratic_cost(a, weight, np.diag([0, 0, 1e-2, 0]))

    return cost, (30000, 800)


@problem
def epidemic(rng):
    def infected(contact, recovery, first):
        susceptible, ill, days = 1e4, first, []
        for _ in range(60):
            new = contact * susceptible * ill / 1e4
            susceptible, ill = susceptible - new, ill + new - recovery * ill
            days.append(ill)
        return np.array(days)

    data = rng.poisson(infected(0.42, 0.14, 12))
    return lambda p: np.sum((infected(*p.tolist()) - data) ** 2), (0.3, 0.1, 5)


@problem
def reaction_network(rng):
    def amounts(k):
        rates = np.array([[-k[0], k[1], 0], [k[0], -k[1] - k[2], 0], [0, k[2], -k[3]]])
        step, states = expm(20 * rates), [np.array([1.0, 0, 0])]
        for _ in range(12):
            states.append(step @ states[-1])
        return np.array(states)

    data = amounts((0.03, 0.008, 0.015, 0.004)) + 0.01 * rng.standard_normal((13, 3))
    return lambda k: np.sum((amounts(k) - data) ** 2), (0.01, 0.01, 0.01, 0.01)


@problem
def band_pass_filter(rng):
    omega = 2 * np.pi * np.geomspace(1e3, 1e5, 40)

    def decibels(p):
        impedance = 50 + p[0] + 1j * omega * p[1] + 1 / (1j * omega * p[2])
        return 20 * np.log10(abs(50 / impedance))

    wanted = decibels((rng.uniform(10, 40), 4.7e-3, 5.6e-8)) + 0.1 * rng.standard_normal(40)
    return lambda p: np.sum((decibels(p) - wanted) ** 2), (10, 2e-3, 1e-7)


@problem
def optical_coating(rng):
    light, indices = np.linspace(430, 680, 20), (1.38, 2.1, rng.uniform(1.6, 1.7))

    def cost(thickness):
        admittance = np.full(20, 1.52 + 0j)
        for index, depth in zip(indices[::-1], thickness[::-1], strict=True):
            turn = 1j * np.tan(2 * np.pi * index * depth / light)
            admittance = index * (admittance + index * turn) / (index + admittance * turn)
        return 100 * np.mean(abs((1 - admittance) / (1 + admittance)) ** 2)

    return cost, (100, 120, 70)


@problem
def satellite_fix(rng):
    beacons = rng.uniform(-2000, 2000, (8, 3)) * (1, 1, 0.2)
    ranges = np.linalg.norm(beacons - (420, -310, 55), axis=1) + 35 + rng.standard_normal(8)

    def cost(p):
        return np.sum((np.linalg.norm(beacons - p[:3], axis=1) + p[3] - ranges) ** 2)

    return cost, (0, 0, 0, 0)


@problem
def depot_location(rng):
    towns, demand = rng.uniform(0, 100, (9, 2)), rng.lognormal(0, 0.7, 9)
    return lambda p: demand @ abs(towns - p).sum(axis=1), (30, 70)


def problems():
    """Three draws of each, for a sweep."""
    return [
        dict(zip(("name", "fun", "x0"), (f"{name}_{seed}", *build(name, seed)), strict=True))
        for name in MAKERS
        for seed in (10, 11, 12)
    ]
