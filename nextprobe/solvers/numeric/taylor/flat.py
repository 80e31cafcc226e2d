"""A descent often ends where a term has died away, such as a decay that is far too fast.

The function is flat there along some directions, so nothing nearby points to the way off. But the
start was not in the flat region, so its edge lies towards the start.
"""

import numpy as np

from nextprobe.core.types import Array
from nextprobe.solvers.numeric.environment import Environment
from nextprobe.solvers.numeric.linalg import eigen, norm
from nextprobe.solvers.numeric.taylor.model import Model
from nextprobe.solvers.numeric.taylor.region import TrustRegion


def way_back(env: Environment, region: TrustRegion, model: Model, height: float) -> Array | None:
    """The centre, moved back to the start along every axis of the Hessian that climbs less than
    `height` on the way; None if that is hardly a move."""
    centre = env.history.points[region.centre]
    home = (env.space.start - centre) / env.scale
    curvatures, axes = eigen(region.inverse.T @ model.mean.hessian @ region.inverse)
    lengths = home @ axes
    climbs = np.abs(curvatures) * (lengths / region.radius) ** 2 * model.sample.spread / 2
    move = axes @ (lengths * (climbs < height))
    if norm(move) <= env.settings.shelf_move * norm(home):
        return None
    return env.space.clip(centre + env.scale * move)
