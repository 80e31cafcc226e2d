"""Where a step may not go: beyond the bounds, or where evaluations have been failing."""

import numpy as np

from nextprobe.core.types import Array
from nextprobe.solvers.numeric.linalg import norm, solve_nonnegative
from nextprobe.solvers.numeric.space import Space
from nextprobe.solvers.numeric.subproblem import HalfSpaces


def bound_constraints(space: Space, centre: Array, axes: Array, reach: float) -> HalfSpaces | None:
    """The bounds within `reach`, for steps s that lead to centre + axes @ s."""
    if not space.bounded:
        return None
    lengths = np.sqrt(np.einsum("ij,ij->i", axes, axes))
    limits = np.concatenate([(space.upper - centre) / lengths, (centre - space.lower) / lengths])
    near = limits < reach
    if not near.any():
        return None
    normals = axes / lengths[:, None]
    return HalfSpaces(np.vstack([normals, -normals])[near], limits[near])


def failure_wall(succeeded: Array, failed: Array, share: float) -> HalfSpaces | None:
    """A plane `share` of the way across the widest margin from successes (and 0) to failures."""
    if not len(failed):
        return None
    succeeded = np.vstack([succeeded, np.zeros(failed.shape[1])])
    # The nearest points of the two convex hulls; heavy rows make each set of weights sum to one.
    is_failure = np.arange(len(failed) + len(succeeded)) < len(failed)
    system = np.vstack([np.vstack([failed, -succeeded]).T, 1e5 * is_failure, 1e5 * ~is_failure])
    goal = np.append(np.zeros(failed.shape[1]), [1e5, 1e5])
    weights = solve_nonnegative(system, goal)
    normal = system[:-2] @ weights
    if norm(normal) < 1e-9:
        return None
    normal /= norm(normal)
    inner, outer = (succeeded @ normal).max(), (failed @ normal).min()
    return (
        HalfSpaces(normal[None], np.array([inner + share * (outer - inner)]))
        if inner < outer
        else None
    )


def intersection(first: HalfSpaces | None, second: HalfSpaces | None) -> HalfSpaces | None:
    """Both sets of constraints as one."""
    if first is None or second is None:
        return first or second
    return HalfSpaces(
        np.vstack([first.normals, second.normals]), np.append(first.limits, second.limits)
    )
