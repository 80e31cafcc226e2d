"""Minimizing a quadratic over a ball, cut by half-spaces."""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dsyevd
from scipy.optimize import nnls

from nextprobe.core.types import Array

TOUCHING = 1e-9


class Fence(NamedTuple):
    """The half-spaces normals @ s <= limits. Normals have unit length, and s = 0 is inside."""

    normals: Array
    limits: Array

    def pressed(self, at: Array, gradient: Array) -> list[int]:
        """The half-spaces that hold a point back from going downhill."""
        touching = np.flatnonzero(self.limits - self.normals @ at <= TOUCHING)
        if not touching.size:
            return []
        multipliers = nnls(self.normals[touching].T, -gradient, maxiter=30 * touching.size)[0]
        return [int(k) for k in touching[multipliers > 0]]

    def tangents(self, active: list[int]) -> Array:
        """Orthonormal columns that span the moves along the given half-spaces' edges."""
        basis: Array = np.linalg.qr(self.normals[active].T, mode="complete")[0]
        return basis[:, len(active) :]


def eigen(matrix: Array) -> tuple[Array, Array]:
    """Rising eigenvalues and eigenvectors of a symmetric matrix, with little overhead."""
    values, vectors, failed = dsyevd(matrix)
    if failed or not math.isfinite(values[0] + values[-1]):
        raise np.linalg.LinAlgError("a matrix is not finite")
    return values, vectors


def norm(vector: Array) -> float:
    """The Euclidean length."""
    return math.sqrt(vector @ vector)


def ball_step(gradient: Array, hessian: Array, radius: float) -> Array:
    """The global minimizer of g·s + s·H·s/2 for |s| <= radius, which it exceeds by 0.1% at most."""
    curvatures, axes = eigen(hessian)
    slopes = gradient @ axes / -radius
    lowest = float(curvatures[0])
    # The step is slopes / (curvatures + shift); no smaller shift than this can fit in the ball.
    shift = max(float((np.abs(slopes) - curvatures).max()), 0.0)
    floor = 1e-15 * max(-lowest, float(curvatures[-1])) + 1e-150
    shifted = np.maximum(curvatures + shift, floor)
    for _ in range(30):
        step = slopes / shifted
        size = norm(step)
        if size <= 1.001:
            break
        shifted += (size - 1) * size**2 / (step @ (step / shifted))  # Newton on 1/size = 1
    if size < 0.99 and lowest < -floor:  # The hard case: slide along the negative curvature.
        step[0] = math.copysign(math.sqrt(1 - size**2 + step[0] ** 2), step[0])
    return axes @ step * radius


def fenced_step(
    gradient: Array, hessian: Array, radius: float, fence: Fence | None, start: Array
) -> Array:
    """Go from `start` towards the ball's minimizer, sliding along every half-space on the way."""
    if fence is None:
        return ball_step(gradient, hessian, radius)
    step, active = start, fence.pressed(start, gradient + hessian @ start)
    while len(active) < len(start):
        if active:
            tangents = fence.tangents(active)
            foot = step - tangents @ (step @ tangents)
            room = radius**2 - foot @ foot
            if room <= 1e-12 * radius**2:
                break
            slope, curvature = (
                (gradient + hessian @ foot) @ tangents,
                tangents.T @ hessian @ tangents,
            )
            goal = foot + tangents @ ball_step(slope, curvature, math.sqrt(room))
        else:
            goal = ball_step(gradient, hessian, radius)
        move = goal - step
        approach = fence.normals @ move
        approach[active] = 0
        slack = np.maximum(fence.limits - fence.normals @ step, 0)
        blocking = np.flatnonzero(approach > slack + 1e-14 * radius)
        if not blocking.size:
            return goal
        shares = slack[blocking] / approach[blocking]
        step = step + shares.min() * move
        active.append(int(blocking[shares.argmin()]))
    return step
