"""Points that keep away from those already paid for."""

import numpy as np
from scipy.spatial.distance import cdist

from nextprobe.core.types import Array
from nextprobe.solvers.numeric.environment import Environment

CANDIDATES = 40
REMEMBERED = 500


def directions(rng: np.random.Generator, count: int, dimension: int) -> Array:
    """Unit vectors, uniform on the sphere."""
    draws = rng.standard_normal((count, dimension))
    return np.asarray(draws / np.linalg.norm(draws, axis=1, keepdims=True))


def poll_directions(env: Environment) -> Array:
    """Both ways along a random orthogonal basis; at a bound, the axes, which can slide along it."""
    space, n = env.space, env.dimension
    held = ((env.incumbent == space.lower) | (env.incumbent == space.upper)).any()
    basis = np.eye(n) if held else np.linalg.qr(env.rng.standard_normal((n, n)))[0]
    return np.vstack([basis, -basis])


def known_points(env: Environment) -> Array:
    """The pending points, and a share of the history of bounded size."""
    points = env.history.points
    return np.vstack([points[:: -(len(points) // REMEMBERED + 1)], env.pending_points])


def spread_points(env: Environment, centre: Array, radius: float, count: int) -> list[Array]:
    """Points `radius` scales from the centre or on a bound, each far from all before it."""
    unit = radius * env.scale
    steps = unit * directions(env.rng, CANDIDATES + 2 * count, env.dimension)
    # Bounds pile candidates up on few spots, so some are drawn nearer.
    outside = (env.space.clip(centre + steps) != centre + steps).any(axis=1)
    candidates = env.space.clip(centre + steps)
    shares = np.where(outside | (env.dimension == 1), env.rng.uniform(0.3, 1.2, len(steps)), 1)
    candidates = env.space.clip(centre + shares[:, None] * (candidates - centre))
    local = (candidates - centre) / unit
    known = np.vstack([known_points(env), centre])
    gaps = cdist(local, (known - centre) / unit).min(axis=1)
    chosen = []
    for _ in range(count):
        best = int(gaps.argmax())
        chosen.append(candidates[best])
        gaps = np.minimum(gaps, np.linalg.norm(local - local[best], axis=1))
    return chosen


def local_radius(env: Environment) -> float:
    """The distance, in scales, within which the incumbent has n + 1 recent neighbours."""
    offsets = (env.history.points[-REMEMBERED:] - env.incumbent) / env.scale
    distances = np.sort(np.linalg.norm(offsets, axis=1))
    distances = distances[distances > 0]
    return float(distances[env.dimension]) if len(distances) > env.dimension else 1.0


def filler_points(env: Environment, count: int) -> list[Array]:
    """Points for idle workers: around the incumbent, where any model can use them."""
    return spread_points(env, env.incumbent, max(min(local_radius(env), 1e3), 1e-8) / 2, count)


def along(env: Environment, start: Array, axis: int, distance: float) -> Array:
    """A move of `distance` scales along an axis, the other way if a bound leaves it no room."""
    move = np.zeros(env.dimension)
    move[axis] = distance * env.scale[axis]
    ahead, back = env.space.clip(start + move), env.space.clip(start - move / 2)
    return ahead if abs(ahead - start)[axis] >= abs(back - start)[axis] else back
