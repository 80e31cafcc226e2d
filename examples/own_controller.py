"""Choose the search tools yourself: survey a function with many minima, and then descend."""

import numpy as np

import nextprobe


def ripples(x):
    """Its lowest value is 0, at (1, 1)."""
    return np.sum((x - 1) ** 2 + 2 * (1 - np.cos(3 * (x - 1))))


class SurveyThenDescend:
    def decide(self, run):
        """Called whenever a tool has ended. None ends the run."""
        if not run.calls:
            half = run.look("situation")["remaining"] // 2
            return nextprobe.Call("surrogate", {"allowance": half})
        return nextprobe.Call("taylor") if run.calls[-1].tool == "surrogate" else None


result = nextprobe.minimize(
    ripples, [-3, 3], bounds=[(-5, 5)] * 2, budget=100, controller=SurveyThenDescend(), seed=0
)
print(f"{result.fun:.2g} at {result.x}")
print(result.history.to_frame().groupby("tool", sort=False)["fun"].agg(["size", "min"]))
