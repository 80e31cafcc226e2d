"""Whether circles lie apart and inside the unit square, decided in exact arithmetic."""

import reprlib
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from nextprobe.evaluators.domains import Invalid
from nextprobe.evaluators.domains.algorithms import is_number

FARTHEST = 1000
# Far above the rounding error of a gap between numbers up to FARTHEST.
DOUBT = 1e-9
WALLS = "left", "bottom", "right", "top"
Circles = list[list[float]]


class Violation(NamedTuple):
    """`size` is approximate. `circles` are those involved."""

    size: float
    circles: tuple[int, ...]
    text: str


def read_circles(rows: Any, n: int) -> Circles:
    """Plain data as n rows of x, y and r."""
    if not isinstance(rows, list) or len(rows) != n:
        found = f"{len(rows)} rows" if isinstance(rows, list) else reprlib.repr(rows)
        raise Invalid(f"circles must be {n} rows of x, y, r, not {found}.")
    for place, row in enumerate(rows):
        if not (isinstance(row, list) and len(row) == 3 and all(map(is_number, row))):
            raise Invalid(f"Circle {place} must be three finite numbers, not {reprlib.repr(row)}.")
        if row[2] < 0:
            raise Invalid(f"Circle {place} has a negative radius, {row[2]:.3g}.")
        if max(map(abs, row)) > FARTHEST:
            raise Invalid(f"Circle {place} is far outside the square: {reprlib.repr(row)}.")
    return [[float(value) for value in row] for row in rows]


def violations(circles: Circles) -> list[Violation]:
    """Every crossing of a wall and every overlap, however small, the largest first."""
    exact = [[Fraction(value) for value in row] for row in circles]
    found = []
    for i, (x, y, r) in enumerate(exact):
        for wall, room in zip(WALLS, (x, y, 1 - x, 1 - y), strict=True):
            if r > room:
                found.append(
                    Violation(float(r - room), (i,), f"circle {i} crosses the {wall} wall")
                )
    xs, ys, radii = np.array(circles).T
    reach = radii[:, None] + radii
    depth = reach - np.hypot(xs[:, None] - xs, ys[:, None] - ys)
    for i, j in np.argwhere(np.triu((depth > -DOUBT) & (reach > 0), 1)).tolist():
        size = float(depth[i, j])
        if size < DOUBT:
            (x, y, r), (u, v, s) = exact[i], exact[j]
            if (excess := (r + s) ** 2 - (x - u) ** 2 - (y - v) ** 2) <= 0:
                continue
            # reach - distance = (reach² - distance²) / (reach + distance), with no cancellation.
            size = float(excess) / float(2 * reach[i, j] - size)
        found.append(Violation(size, (i, j), f"circles {i} and {j} overlap"))
    return sorted(found, reverse=True)
