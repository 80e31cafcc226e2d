"""Tools' results as a model reads them: compact JSON, with the digits that matter."""

import json
import math
from typing import Any

import numpy as np

from nextprobe.solvers.agent.catalogue import AUTOPILOT
from nextprobe.solvers.numeric.environment import Environment
from nextprobe.solvers.numeric.sampling import REMEMBERED, local_radius
from nextprobe.solvers.numeric.tools import METHODS

USUAL_DIGITS = 3
FEWEST_DIGITS, ALL_DIGITS = 5, 17
POINTS = ("x", "best_point", "points", "best_new_point")
VALUES = (
    "value",
    "values",
    "first_value",
    "best_value",
    "best_estimate",
    "expected_value",
    "best_new_value",
)


def render(env: Environment, report: dict[str, Any]) -> str:
    """Points and values get enough digits to tell the best one from its neighbours."""
    digits = dict.fromkeys(POINTS, _point_digits(env)) | dict.fromkeys(VALUES, _value_digits(env))

    def write(item: Any, key: str) -> str:
        if isinstance(item, dict):
            return "{" + ",".join(f'"{k}":{write(v, k)}' for k, v in item.items()) + "}"
        if isinstance(item, list) and item and isinstance(item[0], dict):
            rows = [",".join(write(v, k) for k, v in row.items()) for row in item]
            return f'{{"columns":{write(list(item[0]), key)},"rows":[[{"],[".join(rows)}]]}}'
        if isinstance(item, list):
            return "[" + ",".join(write(part, key) for part in item) + "]"
        if isinstance(item, float):
            return f"{item:.{digits.get(key, USUAL_DIGITS)}g}" if math.isfinite(item) else "null"
        return json.dumps(item.item() if isinstance(item, np.generic) else item, ensure_ascii=False)

    return write(report, "")


def search_report(env: Environment, before: int, reason: str, tool: str) -> dict[str, Any]:
    """What the evaluations after the first `before` have brought. A single move lists them; a
    method that gained nothing tells what it saw instead."""
    history = env.history
    pending = sum(evaluation.id > before for evaluation in env.pending)
    first = max(len(history) - (env.spent - before - pending), 0)
    earlier, new = np.split(history.values, [first])
    report: dict[str, Any] = {"spent": env.spent - before, "ended": reason}
    if tool not in (*METHODS, AUTOPILOT.name):
        if tool != "points":
            report["points"] = [env.space.expand(x).tolist() for x in history.points[first:]]
        report["values"] = history.observed[first:]
    elif history.best < first and np.isfinite(new).any():
        report["best_new_value"] = float(new.min())
        report["best_new_point"] = env.space.expand(history.points[first + new.argmin()]).tolist()
        report["worst_new_value"] = float(new[np.isfinite(new)].max())
    report["best_value"] = history.least
    report["gain"] = max(float(earlier.min(initial=math.inf)) - history.least, 0.0)
    if history.best >= first and history.least < math.inf:
        report["best_point"] = env.space.expand(env.incumbent).tolist()
        report["since_best"] = len(history) - 1 - history.best
    rare = {
        "failed": int(history.failed[first:].sum()),
        "pending": len(env.pending),
        "noisy": env.noisy,
        "noise": env.noisy and env.noise_deviation,
    }
    return report | {k: v for k, v in rare.items() if v} | {"remaining": env.remaining}


def _point_digits(env: Environment) -> int:
    sizes = np.abs(env.incumbent) / env.scale
    return _digits(float(sizes.max(initial=0.0)), local_radius(env))


def _value_digits(env: Environment) -> int:
    values, least = env.history.values[-REMEMBERED:], env.history.least
    gap = float(values[values > least].min(initial=math.inf)) - least
    return _digits(abs(least), max(gap, env.noise_deviation))


def _digits(size: float, difference: float) -> int:
    """Those that show a difference to two places in a number of this size."""
    if not 0 < difference < size < math.inf:
        return FEWEST_DIGITS
    needed = math.ceil(math.log10(size) - math.log10(difference)) + 2
    return min(max(needed, FEWEST_DIGITS), ALL_DIGITS)
