"""How often luck wins a text run, and how true the reported score is, with SIMULATED proposers.

    python benchmarks/text/luck.py [RUNS [WORDS]]      only the rows whose names have all the words

Nothing tells the search that the evaluator is noisy. A deviation is the standard error of the
seed's mean over the validation set. In each row, rewrites are half a deviation worse than the seed
("worse"), or two deviations better ("better"). With "needle", only the fifth is better and the
others are worse. "Bias" is the mean of `best_score` less the truth, in deviations, over all the
row's runs, and "covered" is how often the truth is within twice `best_score_error`.
"""

import itertools
import math
import random
import sys
from statistics import fmean
from typing import NamedTuple

import nextprobe

WORSE, BETTER, NEEDLE = -0.5, 2.0, 5
# The seed's true score, the deviation of one evaluation of it, and a draw around a true score.
NOISES = {
    "normal": (5.0, 1.0, lambda rng, mean: rng.gauss(mean, 1)),
    "relative": (-10.0, 1.0, lambda rng, mean: mean * rng.gauss(1, 0.1)),
    "heavy-tailed": (5.0, 1.0, lambda rng, mean: mean + rng.gauss(0, rng.expovariate(1) ** 0.5)),
    "counts": (0.5, 0.125, lambda rng, mean: fmean(rng.random() < mean for _ in range(16))),
    "pass/fail": (0.2, 0.4, lambda rng, mean: float(rng.random() < mean)),
    "coin": (0.5, 0.5, lambda rng, mean: float(rng.random() < mean)),
}


class Case(NamedTuple):
    noise: str = "normal"
    rewrites: str = "many"  # Or "one", or "needle".
    examples: int = 0  # In each of the dataset and the valset.
    budget: int = 60
    has_valset: bool = True

    def __str__(self):
        kind = "examples" if self.has_valset else "tasks"
        where = f"{self.examples} {kind}" if self.examples else "single"
        return f"{where}, {self.budget} evaluations, {self.noise}, {self.rewrites}"


class Figures(NamedTuple):
    wins: float
    bias: float
    miss: float
    covered: float


CASES = [
    *(Case(noise) for noise in NOISES if noise != "coin"),
    *(Case(noise, "one") for noise in ("normal", "counts")),
    Case(rewrites="needle"),
    *(Case("normal", "many", size) for size in (3, 5, 10)),
    Case("normal", "one", 5),
    Case("normal", "many", 5, has_valset=False),
    *(Case(noise, "many", 20, 400) for noise in ("normal", "pass/fail", "coin")),
]


def run(case, effect, seed):
    """Whether the text with the `effect` won, and the reported score's miss and error."""
    rng, numbers = random.Random(f"{case} {effect} {seed}"), itertools.count(1)
    base, deviation, draw = NOISES[case.noise]
    deviation /= math.sqrt(case.examples or 1)

    def shift(text):
        if text == "0":
            return 0.0
        return WORSE if case.rewrites == "needle" and int(text) != NEEDLE else effect

    def evaluate(text, example=None):
        return draw(rng, base + shift(text) * deviation)

    def propose(prompt):
        return f"```\n{1 if case.rewrites == 'one' else next(numbers)}\n```"

    splits = {"dataset": range(case.examples)} if case.examples else {}
    if case.examples and case.has_valset:
        splits["valset"] = range(case.examples, 2 * case.examples)
    config = nextprobe.GEPAConfig(
        engine=nextprobe.EngineConfig(max_metric_calls=case.budget, seed=seed),
        reflection=nextprobe.ReflectionConfig(reflection_lm=propose),
    )
    result = nextprobe.optimize_anything("0", evaluator=evaluate, **splits, config=config)
    gain, error = shift(result.best_candidate), getattr(result, "best_score_error", 0.0)
    return gain == effect, (result.best_score - base) / deviation - gain, error / deviation


def measure(case, effect, runs):
    wins, misses, errors = zip(*(run(case, effect, seed) for seed in range(runs)), strict=True)
    covered = fmean(abs(miss) <= 2 * e + 1e-9 for miss, e in zip(misses, errors, strict=True))
    return Figures(fmean(wins), fmean(misses), fmean(map(abs, misses)), covered)


if __name__ == "__main__":
    runs = int(sys.argv[1]) if sys.argv[1:] else 400
    print("| Case | Worse wins | Better wins | Bias | Mean miss | Covered |")
    for case in CASES:
        if all(word in str(case) for word in sys.argv[2:]):
            worse, better = (measure(case, effect, runs) for effect in (WORSE, BETTER))
            bias, miss, covered = (f"{worse[k]:.2f}, {better[k]:.2f}" for k in (1, 2, 3))
            figures = f"{worse.wins:.1%} | {better.wins:.1%} | {bias} | {miss} | {covered}"
            print(f"| {case} | {figures} |", flush=True)
