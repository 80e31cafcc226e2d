"""KernelBench's figures. fast_p is the share of operations whose best kernel is correct and at
least p times as fast as eager PyTorch."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from nextprobe.core.types import Array
from nextprobe.profiles.plots import line

LEVELS = (1.0, 1.1, 1.2)
NO_DEVICE = "none"


class Speedups:
    """Of one arm's trials on one domain, as arrays [repetition, operation]. A failed trial has no
    correct kernel. Without a device nothing was timed, and every figure of speed is NaN."""

    def __init__(self, trials: pd.DataFrame) -> None:
        count = max(map(len, trials["correct"]), default=0)
        self.correct = np.array([x if len(x) else [0] * count for x in trials["correct"]], float)
        self.values = np.array([x if len(x) else [math.nan] * count for x in trials["speedups"]])
        self.device = ", ".join(sorted(set(trials["device"]) - {""}))
        self.is_timed = self.device not in ("", NO_DEVICE)

    def fast(self, level: float) -> Array:
        """fast_p of each repetition, as a column."""
        shares: Array = np.mean(self.values >= level, axis=1, keepdims=True)
        return shares if self.is_timed else math.nan * shares

    def geometric_mean(self) -> float:
        """Over the correct kernels."""
        timed = self.values[self.values > 0]
        return float(np.exp(np.log(timed).mean())) if timed.size else math.nan


def draw(trials: pd.DataFrame, arms: Sequence[str]) -> Figure | None:
    """fast_p against p, if anything was timed."""
    each = {arm: Speedups(own) for arm, own in trials.groupby("arm", sort=False)}
    if not (timed := {arm: own for arm, own in each.items() if own.is_timed}):
        return None
    figure, levels = Figure(layout="constrained"), np.geomspace(0.25, 4, 200)
    axes = figure.subplots()
    lines = []
    for arm, own in timed.items():
        shares = [own.fast(level).mean() for level in levels]
        lines += axes.plot(levels, shares, **line(arms.index(arm)))
    axes.axvline(1, color="#56616f", linewidth=0.6)
    axes.set(xscale="log", xlabel="p, the speed-up over eager PyTorch", ylabel="fast_p")
    axes.set_xticks([0.25, 0.5, 1, 2, 4], ["0.25", "0.5", "1", "2", "4"])
    axes.set(ylim=(0, 1.02))
    axes.minorticks_off()
    axes.legend(lines, list(timed))
    return figure
