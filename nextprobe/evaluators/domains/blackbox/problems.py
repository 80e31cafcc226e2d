"""The hidden functions: a subset of the EvalSet suite, and BBOB, each shifted in secret."""

import functools
import math
import random
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from nextprobe.core.names import choose
from nextprobe.core.types import Array
from nextprobe.evaluators.bbob import Bbob
from nextprobe.evaluators.domains import shipped_rows
from nextprobe.evaluators.domains.algorithms import digest
from nextprobe.evaluators.domains.blackbox.textbook import FUNCTIONS

SHIFT = 0.05, 0.2  # The least and the most, as shares of a side of the box.
BBOB_BOUND, BBOB_INSTANCES = 5.0, 100_000


class Hidden(NamedTuple):
    """A function on a box, and the best point known. Threads may share it."""

    function: Callable[[Array], float]
    low: Array
    high: Array
    argmin: Array


@functools.cache
def textbook_problems() -> dict[str, dict[str, Any]]:
    """The listed problems. A test holds each formula to the original's values at two points."""
    return {_name(row): row for row in shipped_rows("blackbox", "problems.jsonl")}


def names() -> list[str]:
    """What the option `problem` may be."""
    return [*textbook_problems(), *(entry.name for entry in Bbob().catalogue())]


def hidden_problem(name: str, seed: int) -> Hidden:
    """The same name and seed always give the same function."""
    name = choose("problem", str(name), names())
    chance = random.Random(digest("shift", name, seed))
    if row := textbook_problems().get(name):
        low, high = np.array(row["bounds"]).T
        plain = Hidden(functools.partial(_value, row), low, high, np.array(row["listed_argmin"]))
    else:
        plain = _bbob(name, chance.randrange(BBOB_INSTANCES))
    return _shifted(plain, chance)


def _name(row: dict[str, Any]) -> str:
    return f"{row['name']}_{row['dim']}D" + "_rounded" * bool(row["output_resolution"])


def _value(row: dict[str, Any], x: Array) -> float:
    value, steps = float(FUNCTIONS[row["name"]](x)), row["output_resolution"]
    # Rounding error must not push an exact 0 down a whole step.
    return math.floor(steps * value + 1e-12) / steps if steps else value


def _bbob(name: str, instance: int) -> Hidden:
    problem: Any = Bbob().load(name, instance).fun
    argmin, lock = np.array(problem.optimum.x), threading.Lock()

    def function(x: Array) -> float:
        with lock:  # It keeps counts.
            return float(problem(x))

    bound = np.full(len(argmin), BBOB_BOUND)
    return Hidden(function, -bound, bound, argmin)


def _shifted(plain: Hidden, chance: random.Random) -> Hidden:
    """The box stays, since moving it would give the offset away. What the shift brings in from
    outside is a mirror image of the inside, so the function has no new value and no new jump."""
    function, low, high, argmin = plain
    shares = np.array([chance.choice((-1, 1)) * chance.uniform(*SHIFT) for _ in low])
    offset = shares * (high - low)
    offset[(argmin + offset < low) | (argmin + offset > high)] *= -1

    def shifted(x: Array) -> float:
        point = x - offset
        inside = np.minimum(np.maximum(point, low), high)
        return function(2 * inside - point)

    return Hidden(shifted, low, high, argmin + offset)
