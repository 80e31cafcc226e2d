"""Texts with constants, and what scores them. Each is a small program or a settings file."""

import functools
import math
import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Tunable(NamedTuple):
    """`text` has a marked range for each number. Lower `loss` is better, and 0 is perfect."""

    text: str
    loss: Callable[[str], float]

    def unmarked(self):
        return re.sub(r" *# tune.*", "", self.text)


def run(text):
    exec(text, names := {"math": math, "np": np})
    return names


def settings(text):
    return {k: float(v) for k, v in re.findall(r"(\w+): (\S+)", re.sub("#.*", "", text))}


PID = """\
def control(error, integral, slope):
    kp = 1.0  # tune: 0.05 to 50
    ki = 0.1  # tune: 0.005 to 20
    kd = 0.1  # tune: 0.005 to 20
    return kp * error + ki * integral + kd * slope
"""


def pid_loss(text):
    """Time-weighted error of a lagging, saturating plant's step response, and some effort."""
    control, step = run(text)["control"], 0.05
    a = b = y = integral = last = loss = 0.0
    for k in range(400):
        integral += (1 - y) * step
        u = min(max(control(1 - y, integral, (last - y) / step), -5), 5)
        last, a, b, y = y, a + step * (u - a) / 0.3, b + step * (a - b), y + step * (b - y) / 2
        loss += step * (k * step * abs(1 - y) + 0.02 * (u - 1) ** 2)
    return loss


CURVE = """\
def predict(t):
    height = 1.0  # tune: 0.1 to 10
    damping = 0.1  # tune: 0.01 to 2
    pace = 1.5  # tune: 1 to 3
    phase = 0.0  # tune: -1.5 to 1.5
    drift = 0.0  # tune: -1 to 1
    return height * np.exp(-damping * t) * np.cos(pace * t + phase) + drift * t
"""


def curve_loss(text):
    t = np.linspace(0, 8, 60)
    truth = 2.3 * np.exp(-0.35 * t) * np.cos(1.9 * t - 0.6) + 0.07 * t
    return float(np.mean((run(text)["predict"](t) - truth) ** 2))


TRAINING = """\
learning_rate: 0.001  # tune: 0.00001 to 1
momentum: 0.5  # tune: 0 to 0.99
weight_decay: 0.01  # tune: 0.000001 to 1
warmup_steps: 20  # tune: 1 to 60
clip: 1.0  # tune: 0.01 to 100
log_every: 10  # tune: 1 to 100
"""


@functools.cache
def samples():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((560, 25)) * np.geomspace(3, 0.1, 25)
    y = rng.random(560) < 1 / (1 + np.exp(-x @ rng.standard_normal(25)))
    return x[:60], y[:60], x[60:], y[60:]


def training_loss(text):
    """Held-out cross-entropy of a logistic regression after 80 steps."""
    (x, y, held_x, held_y), given = samples(), settings(text)
    weights = velocity = np.zeros(25)
    for k in range(80):
        slope = x.T @ ((1 + np.tanh(x @ weights / 2)) / 2 - y) / len(y)
        slope = slope * min(1, given["clip"] / max(np.linalg.norm(slope), 1e-12))
        velocity = given["momentum"] * velocity + slope + given["weight_decay"] * weights
        weights = (
            weights - given["learning_rate"] * min(1, (k + 1) / given["warmup_steps"]) * velocity
        )
    z = held_x @ weights
    return float(np.mean(np.logaddexp(0, z) - held_y * z))


STOCK = """\
def order(stock, on_the_way, recent):
    window = 3  # tune: 1 to 30
    rate = sum(recent[-window:]) / len(recent[-window:])
    days = 2.0  # tune: 0.5 to 15
    safety = 10  # tune: 0 to 150
    batch = 30  # tune: 5 to 400
    return batch if stock + on_the_way < days * rate + safety else 0
"""


def stock_loss(text):
    """Mean daily cost of holding, of orders and of lost sales, on a fixed seasonal demand."""
    order, rng = run(text)["order"], np.random.default_rng(1)
    demand = rng.poisson(20 + 12 * np.sin(np.arange(500) / 25)).tolist()
    stock, coming, cost = 100, [0] * 4, 0.0
    for day, wanted in enumerate(demand):
        stock += coming.pop(0)
        cost += 4 * max(wanted - stock, 0) + 0.05 * (stock := max(stock - wanted, 0))
        coming.append(order(stock, sum(coming), demand[max(day - 40, 0) : day + 1]))
        cost += 25 * bool(coming[-1])
    return cost / len(demand)


FILTER = """\
def is_spam(links, capitals, length, known):
    score = 1.0 * links  # tune: 0 to 5
    score += 1.0 * capitals  # tune: 0 to 20
    score -= 0.5 * known  # tune: 0 to 5
    score += 0.5 * (length < 100.0)  # tune: 0 to 5
    return score > 2.0  # tune: 0 to 10
"""


def filter_loss(text):
    """The share of 600 made-up messages that are judged wrongly: flat, with steps."""
    rng = np.random.default_rng(2)
    spam = rng.random(600) < 0.4
    links, capitals = rng.poisson(0.7 + 1.3 * spam), rng.beta(1.5 + 2 * spam, 10)
    length, known = rng.lognormal(5.2 - 0.7 * spam, 0.7), rng.random(600) < 0.7 - 0.55 * spam
    return float(np.mean(run(text)["is_spam"](links, capitals, length, known) != spam))


ANNEALING = """\
heat: 1.0  # tune: 0.001 to 10
cooling: 0.9  # tune: 0.5 to 0.999
moves: 10  # tune: 1 to 100
reach: 5  # tune: 2 to 28
"""


def annealing_loss(text):
    """The length of a tour of 30 towns after 1,500 seeded moves: any change reshuffles the luck."""
    given, rng = settings(text), np.random.default_rng(3)
    tour, heat = (rng.random(30) + 1j * rng.random(30)).tolist(), given["heat"]
    for k, (place, share, luck) in enumerate(rng.random((1500, 3)).tolist()):
        first = int(place * 28) + 1
        last = min(first + 1 + int(share * given["reach"]), 29)
        a, b, c, d = tour[first - 1], tour[first], tour[last], tour[(last + 1) % 30]
        if abs(a - c) + abs(b - d) - abs(a - b) - abs(c - d) < -heat * math.log(luck):
            tour[first : last + 1] = tour[first : last + 1][::-1]
        heat *= given["cooling"] if k % int(given["moves"]) == 0 else 1
    return sum(abs(a - b) for a, b in zip(tour, tour[1:] + tour[:1], strict=True))


RIPPLES = """\
x = 3.1  # tune: -5 to 5
y = -2.4  # tune: -5 to 5
z = 1.7  # tune: -5 to 5
"""


def ripples_loss(text):
    """Rastrigin's function, moved: a thousand basins."""
    given = run(text)
    gaps = np.array([given["x"], given["y"], given["z"]]) - [0.8, 1.3, -1.1]
    return float(np.sum(gaps**2 + 10 - 10 * np.cos(2 * np.pi * gaps)))


TEXTS = {
    "PID controller": Tunable(PID, pid_loss),
    "Curve fit": Tunable(CURVE, curve_loss),
    "Training settings": Tunable(TRAINING, training_loss),
    "Stock policy": Tunable(STOCK, stock_loss),
    "Spam filter": Tunable(FILTER, filter_loss),
    "Annealing schedule": Tunable(ANNEALING, annealing_loss),
    "Many basins": Tunable(RIPPLES, ripples_loss),
}
