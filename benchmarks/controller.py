"""Tune the autopilot's settings through the domain `controller`, and judge the winner.

    python benchmarks/controller.py FOLDER [--budget 3000]

The search resumes in FOLDER, and leaves winner.toml there. It sees S2MPJ and one half of BBOB under
the seed 0. The held-out result is that on the other half of BBOB, under the seed 1.
"""

import argparse
import time
from collections import defaultdict
from pathlib import Path

import numpy as np

import nextprobe
from nextprobe.catalog.controller import examples
from nextprobe.profiles.bootstrap import RESAMPLES, interval

SIZE, HELD_OUT, SAME_FAMILY = 48, 360, 180


def search(folder, budget):
    domain = nextprobe.domain("controller", size=SIZE)
    engine = nextprobe.EngineConfig(
        backend="constants", max_metric_calls=budget, run_dir=str(folder / "run"), seed=0
    )
    began = time.process_time()
    result = nextprobe.optimize_anything(
        **domain.arguments | {"test_set": None}, config=nextprobe.GEPAConfig(engine=engine)
    )
    print(f"{result.total_metric_calls} evaluations, {time.process_time() - began:.0f} s")
    print(f"On validation: {result.val_aggregate_scores[result.best_idx]:+.4f}")
    lines = zip(domain.seed_candidate.splitlines(), result.best_candidate.splitlines(), strict=True)
    for old, new in lines:
        if old != new:
            print(f"  {old.partition('#')[0]}->{new.partition('=')[2].partition('#')[0]}")
    (folder / "winner.toml").write_text(result.best_candidate)
    return result.best_candidate


def judge(winner, split, size):
    """Each score is already paired with the defaults'. Whole functions are resampled."""
    domain = nextprobe.domain("controller", size=size, seed=1)
    shown = domain.test_set if split == "test" else domain.dataset
    by_function = defaultdict(list)
    for example, case in zip(shown, examples.draw(split, size, 5, 50, 1), strict=True):
        function = case.problem.rpartition("_")[0] if split == "test" else case.problem
        by_function[function].append(domain.evaluator(winner, example)[0])
    means = np.array([np.mean(scores) for scores in by_function.values()])
    low, high = interval(np.random.default_rng(0).choice(means, (RESAMPLES, means.size)).mean(1))
    scores = np.concatenate(list(by_function.values()))
    print(
        f"{split}, {size} new instances of {means.size} functions: {means.mean():+.4f} "
        f"({low:+.4f} to {high:+.4f}); better on {(scores > 0).sum()}, worse on "
        f"{(scores < 0).sum()}; one instance's standard deviation {scores.std():.2f}",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--budget", type=int, default=3000)
    given = parser.parse_args()
    best = search(given.folder, given.budget)
    judge(best, "test", HELD_OUT)
    judge(best, "train", SAME_FAMILY)
