"""The autopilot with one part taken out, as arms for the sweeps in ablation*.toml."""

from math import inf

import nextprobe
from nextprobe.solvers.numeric.autopilot import Autopilot
from nextprobe.solvers.numeric.settings import Settings


def variant(**changes):
    def solve(fun, x0, budget):
        controller = Autopilot(Settings(**changes))
        return nextprobe.minimize(fun, x0, budget=budget, seed=0, controller=controller)

    return solve


whole = variant()
no_high_terms = variant(degree=2)
no_weights = variant(weight_damping=inf)
no_metric = variant(metric_rate=0)
no_warp = variant(warp_penalty=inf)
no_outliers = variant(outlier_threshold=inf, cliff_rise=inf)
no_shape = variant(shape_rate=0)
no_long_steps = variant(longest_step=1)
no_repair = variant(doubt_share=inf)
no_abandoning = variant(abandon_share=0)
no_flat_exit = variant(shelf_rise=0)
no_noise = variant(noise_evidence=inf)
no_surveys = variant(survey_period=1)
no_smoothing = variant(rough_misses=inf)


class OneDescent:
    def decide(self, run):
        return None if run.calls else nextprobe.Call("taylor")


def no_restarts(fun, x0, budget):
    return nextprobe.minimize(fun, x0, budget=budget, seed=0, controller=OneDescent())
