"""A text sweep's figures, domain by domain, since their scores have no common scale.

A resample draws repetitions, and test examples if there are any. All arms get the same draws, so
their differences are paired.
"""

import itertools
import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from nextprobe.core.types import Array
from nextprobe.profiles.bootstrap import RESAMPLES, interval
from nextprobe.profiles.speedups import LEVELS, Speedups

# With fewer, a bootstrap's interval leaves out much of a search's luck.
FEW_REPETITIONS = 5
SUMS = ("evaluations", "model_calls", "input_tokens", "output_tokens", "cost", "wall_seconds")
PAIR_COLUMNS = ["problem", "arm", "other", "difference", "low", "high"]
CURVE_COLUMNS = ["problem", "arm", "evaluations", "cost", "score", "low", "high"]


class TextSummary:
    """`trials` are those that count. `measures` says what each domain's score is."""

    def __init__(
        self, trials: pd.DataFrame, measures: Mapping[str, str], arms: Sequence[str], seed: int
    ) -> None:
        self.trials, self.measures, self.arms = trials, measures, list(arms)
        scores, pairs, curves = [], [], []
        for name in measures:
            domain = DomainScores(trials[trials["problem"] == name], np.random.default_rng(seed))
            present = [arm for arm in arms if arm in domain.by_arm]
            rows: list[dict[str, Any]] = [
                {"problem": name, "arm": arm, **domain.row(arm)} for arm in present
            ]
            rows.sort(key=lambda row: math.inf if math.isnan(row["score"]) else -row["score"])
            scores += rows
            for first, second in itertools.combinations([row["arm"] for row in rows], 2):
                gaps = domain.finals(first) - domain.finals(second)
                pairs.append((name, first, second, *domain.estimate(gaps)))
            curves += [(name, arm, *point) for arm in present for point in domain.curve(arm)]
        self.scores = pd.DataFrame(scores)
        self.pairs = pd.DataFrame(pairs, columns=PAIR_COLUMNS)
        self.curves = pd.DataFrame(curves, columns=CURVE_COLUMNS)

    @property
    def verdict(self) -> str:
        """The outcome in a sentence. A gain or a lead is clear if its interval excludes zero; a
        lead also needs enough repetitions."""
        count = len(self.measures)

        def claim(words: str, domains: int) -> str:
            return words if count == 1 else f"{words} in {domains} of {count} domains"

        if self.pairs.empty:
            gains = int((self.scores["gain_low"] > 0).sum())
            words = "There is a clear gain on the seed"
            return f"{claim(words, gains)}." if gains else "There is no clear gain on the seed."
        firsts = self.pairs.drop_duplicates("problem")[["problem", "arm"]]
        leads = self.pairs.merge(firsts).fillna(0).groupby(["problem", "arm"])["low"].min()
        wins = leads[leads > 0].index.get_level_values("arm").value_counts()
        if len(wins) and self.trials["repetition"].nunique() < FEW_REPETITIONS:
            return f"Telling which arm leads takes {FEW_REPETITIONS} repetitions or more."
        parts = [claim(f"{arm} leads clearly", number) for arm, number in wins.items()]
        return f"{'; '.join(parts)}." if parts else "No arm leads clearly."

    def headline(self) -> dict[str, float]:
        """The sweep's own metrics."""
        best = self.scores.drop_duplicates("problem").to_dict("records")
        totals = {key: float(self.scores[key].sum(skipna=False)) for key in (*SUMS, "failed")}
        return totals | {metric_name(row["problem"], "best_score"): row["score"] for row in best}

    def metrics(self) -> dict[str, dict[str, Any]]:
        """Each arm's, by domain; a curve is a dict from evaluations to score."""
        metrics: dict[str, dict[str, Any]] = {arm: {} for arm in self.arms}
        for row in self.scores.to_dict("records"):
            name, arm, _ = row.pop("problem"), row.pop("arm"), row.pop("device", "")
            metrics[arm] |= {metric_name(name, key): value for key, value in row.items()}
        for (name, arm), points in self.curves.groupby(["problem", "arm"]):
            steps = zip(points["evaluations"].astype(int), points["score"], strict=True)
            metrics[arm][metric_name(name, "curve")] = dict(steps)
        return metrics


class DomainScores:
    """Values are arrays [repetition, example], with one column if there is no test set."""

    def __init__(self, trials: pd.DataFrame, rng: np.random.Generator) -> None:
        # A failed trial has the seed's scores, as its repetition's other trials measured them.
        measured = defaultdict(list)
        for row in trials[trials["status"] == "completed"].to_dict("records"):
            if not np.isnan(values := _values(row, "seed_examples", "seed_score")).any():
                measured[row["repetition"]].append(values)
        self._seeds = {repetition: np.mean(each, axis=0) for repetition, each in measured.items()}
        # Where there are none, the repetition counts for no arm.
        lost = set(trials["repetition"][trials["status"] != "completed"]) - set(self._seeds)
        counted = trials[~trials["repetition"].isin(lost)] if self._seeds else trials
        self.by_arm = dict(iter(trials.groupby("arm")))
        self._counted = dict(iter(counted.sort_values("repetition").groupby("arm")))
        sizes = counted["repetition"].nunique(), max(map(len, self._seeds.values()), default=1)
        self._weights = [rng.multinomial(n, np.full(n, 1 / n), RESAMPLES) / n for n in sizes]

    def finals(self, arm: str, examples: str = "examples", score: str = "score") -> Array:
        return np.array(
            [
                _values(row, examples, score) if row["status"] == "completed" else self._seed(row)
                for row in self._counted[arm].to_dict("records")
            ]
        )

    def _seed(self, row: dict[str, Any]) -> Array:
        seed: Array = self._seeds.get(row["repetition"], np.full(1, math.nan))
        return seed

    def estimate(self, values: Array) -> tuple[float, float, float]:
        """The mean, and its 95% interval if there is anything to resample."""
        if not np.isfinite(values).all() or values.size == 1:
            return float(values.mean()), math.nan, math.nan
        low, high = interval(self.resample(values))
        return float(values.mean()), float(low), float(high)

    def resample(self, values: Array) -> Array:
        """The mean in each draw."""
        repetitions, examples = self._weights
        sums = repetitions @ values
        means: Array = (sums * examples).sum(axis=1) if values.shape[1] > 1 else sums[:, 0]
        return means

    def row(self, arm: str) -> dict[str, Any]:
        trials, finals = self.by_arm[arm], self.finals(arm)
        seeds = self.finals(arm, "seed_examples", "seed_score")
        with np.errstate(invalid="ignore"):
            figures = *self.estimate(finals), float(seeds.mean()), *self.estimate(finals - seeds)
        names = "score", "low", "high", "seed_score", "gain", "gain_low", "gain_high"
        counts = {"trials": len(trials), "failed": int((trials["status"] != "completed").sum())}
        sums = {key: trials[key].sum(skipna=False) for key in SUMS}
        return dict(zip(names, figures, strict=True)) | counts | sums | self._of_kernels(trials)

    def _of_kernels(self, trials: pd.DataFrame) -> dict[str, Any]:
        if not (speedups := Speedups(trials)).correct.size:
            return {}
        figures = {"device": speedups.device, "correct": float(speedups.correct.mean())}
        for level in LEVELS:
            names = [f"fast_{level}{end}" for end in ("", "_low", "_high")]
            figures |= dict(zip(names, self.estimate(speedups.fast(level)), strict=True))
        return figures | {"geometric_mean": speedups.geometric_mean()}

    def curve(self, arm: str) -> list[tuple[float, ...]]:
        """Evaluations, mean cost, and the score with its interval over repetitions."""
        rows = self._counted[arm].to_dict("records")
        if not (done := [row for row in rows if row["status"] == "completed"]):
            return []
        marks = done[0]["curve_evaluations"]
        scores = np.array(
            [
                row["curve_score"]
                if row["status"] == "completed"
                else [self._seed(row).mean()] * len(marks)
                for row in rows
            ]
        )
        costs = np.mean([row["curve_cost"] for row in done], axis=0)
        return [(m, costs[k], *self.estimate(scores[:, [k]])) for k, m in enumerate(marks)]


def _values(row: dict[str, Any], examples: str, score: str) -> Array:
    return np.array(row[examples] if len(row[examples]) else [row[score]], dtype=float)


def metric_name(domain: str, name: str) -> str:
    """MLflow takes few signs in a name."""
    return f"{re.sub(r'[^-0-9A-Za-z_ ]', '_', domain)}/{name}" if domain else name
