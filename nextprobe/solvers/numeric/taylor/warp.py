"""A logarithmic warp of the values, which lets a polynomial follow steep walls."""

import numpy as np

from nextprobe.core.types import Array

# How far below the lowest value the logarithm's pole lies, in spreads. The first is no warp.
CLEARANCES = 10.0 ** np.array([60, 1.5, 0.5, -0.5, -1.5, -2.5, -3.5, -4.5])


def offsets(rises: Array, least_clearance: float = 0.0, deep: float = 0) -> Array:
    """The warps to choose from, mildest first."""
    depth = max(-float(rises.min()), 0.0)
    if deep:
        small = max(float(np.abs(rises[rises != 0]).min()), 1e-100) * deep
        if small < 1e-4:
            more = 10.0 ** np.linspace(-4.5, np.log10(small) - 1, 4)[1:]
            return depth * (1 + 1e-12) + np.append(CLEARANCES, more)
    return np.asarray(depth * (1 + 1e-12) + np.maximum(CLEARANCES, least_clearance))


def warp(rises: Array, offset: float) -> Array:
    """Warped rises. The slope at zero is one, so small changes keep their size."""
    return offset * np.log1p(np.maximum(rises / offset, -1 + 1e-15))


def costs(rises: Array, choices: Array, whitener: Array, penalty: float) -> Array:
    """Each warp's negative log likelihood, up to a constant, with the variance at its best."""
    logs = np.log1p(rises[:, None] / choices)
    whitened = whitener @ (logs * choices)
    misfit = np.einsum("ij,ij->j", whitened, whitened)
    total: Array = len(rises) / 2 * np.log(misfit + 1e-300) + logs.sum(axis=0)  # with the Jacobian
    total[1:] += penalty
    return total
