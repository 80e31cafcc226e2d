"""Every candidate and every score of a run. It is the cache too: a text stands here once."""

import bisect
import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from nextprobe.core.model.messages import Picture
from nextprobe.solvers.text.entry import Entry, Outcome, Trial
from nextprobe.solvers.text.frontier import Frontier
from nextprobe.solvers.text.identity import digest
from nextprobe.solvers.text.interface import SideInfo
from nextprobe.solvers.text.noise import Noise
from nextprobe.solvers.text.side_info import shrink
from nextprobe.solvers.text.task import Task

Rank = tuple[float, float, float]
BORROWED_FREEDOM = 4
SPECIALIST_LEAD = 2.5  # Standard errors.


class Pool:
    """The `champion` is the best fully scored candidate, and the only one that can be returned.
    The `leader` is the one that looks best so far, perhaps on part of the examples."""

    leader: Entry
    champion: Entry

    def __init__(
        self, task: Task, frontier_type: str, remembered: int, max_feedback: int, noisy: bool | None
    ) -> None:
        self.noise = Noise(noisy)
        self.trial: Trial | None = None
        self.task, self.frontier = task, Frontier(frontier_type, task.val)
        self.entries: list[Entry] = []
        self.kept: list[Entry] = []
        self.pictures: dict[str, Picture] = {}
        self.best_evaluations: dict[int, list[dict[str, Any]]] = defaultdict(list)
        self.best_outputs: dict[int, tuple[float, Entry, SideInfo]] = {}
        self.lowest, self.highest = math.inf, -math.inf
        self._remembered, self._max_feedback = remembered, max_feedback
        self._train, self._val = set(task.train), set(task.val)
        self._by_content: dict[str, Entry] = {}

    def holds(self, entry: Entry, example: int) -> bool:
        """Whether a candidate was the first to reach the best score on a validation example."""
        return example in self.best_outputs and self.best_outputs[example][1] is entry

    def enter(self, entry: Entry) -> Entry:
        """Add an entry, unless an earlier one has its text. Returns the one that stands."""
        known = self._by_content.setdefault(digest(self.task.shown(entry.parts)), entry)
        if known is entry:
            self.entries.append(entry)
        return known

    def keep(self, entry: Entry) -> None:
        """Give a candidate its index."""
        entry.index = len(self.kept)
        self.kept.append(entry)

    def record(self, entry: Entry, example: int, outcome: Outcome) -> None:
        """Take in an evaluation."""
        score, earlier = outcome.score, entry.scores.get(example, math.nan)
        if not math.isnan(score):
            self.lowest, self.highest = min(self.lowest, score), max(self.highest, score)
            if math.isnan(earlier):
                self._remember(entry, example, outcome)
        if example in entry.scores:
            self.noise.add(draws := entry.draws.setdefault(example, [earlier]), score)
            draws.append(score)
            if not (self.noise or math.isnan(earlier)):
                return
            has_worked = not all(map(math.isnan, draws))
            score = fmean(self.counted(entry, example)) if has_worked else math.nan
        entry.scores[example] = score
        if outcome.metrics:
            entry.metrics[example] = outcome.metrics
        if example in self._train:
            entry.feedback[example] = shrink(outcome.info, self._max_feedback)
            self.pictures |= outcome.pictures

    def begin(self, trial: Trial) -> None:
        """From now on the finalist's score is of fresh evaluations. All of them count for a text
        that was not picked for its luck: the seed, and its only rival."""
        self.trial, finalist = trial, self.entries[trial.finalist]
        finalist.skipped = {
            k: len(self.draws(finalist, k)) * (trial.entries > 2) for k in self._val
        }
        self.kept[0].skipped = dict.fromkeys(self._val, 0)

    def draws(self, entry: Entry, example: int) -> list[float]:
        """All the results on an example. A failure stands at 0 or at the lowest score, but the
        seed's first is forgiven."""
        if example not in entry.scores:
            return []
        draws = entry.draws.get(example) or [entry.scores[example]]
        if not entry.parents and math.isnan(draws[0]):
            draws = draws[1:] or draws
        return [min(self.lowest, 0) if math.isnan(score) else score for score in draws]

    def counted(self, entry: Entry, example: int) -> list[float]:
        """Those that make the score. Repeats replace the first result, since a candidate is
        measured again because that one was high, perhaps by luck."""
        draws = self.draws(entry, example)
        return draws[entry.skipped.get(example, len(draws) > 1) :]

    def variance(self, *entries: Entry) -> tuple[float, int]:
        """Of one validation of these, and its degrees of freedom. Texts may differ in their noise,
        so what others have shown weighs little."""
        each = [draws for e in entries for k in self._val if (draws := self.draws(e, k))]
        means, freedom = map(fmean, each), sum(len(draws) - 1 for draws in each)
        squares = sum((x - mean) ** 2 for xs, mean in zip(each, means, strict=True) for x in xs)
        borrowed = min(max(self.noise.freedom - freedom, 0), BORROWED_FREEDOM)
        freedom += borrowed
        return (squares + borrowed * self.noise.variance) / max(freedom, 1), freedom

    def error(self, entry: Entry) -> float:
        """The standard error that noise leaves in a fully scored candidate's score."""
        if not self.noise:
            return 0.0
        weights = Counter(self.task.val)
        total = sum(w**2 / max(len(self.counted(entry, k)), 1) for k, w in weights.items())
        return math.sqrt(self.variance(entry)[0] * total) / len(self.task.val)

    def value(self, score: float) -> float:
        """A failure counts as 0 while no score is negative. After that it has no floor."""
        if not math.isnan(score):
            return score
        return -math.inf if self.lowest < 0 else 0.0

    def rank(self, entry: Entry, examples: Sequence[int]) -> Rank:
        """What candidates are ranked by, on examples on which they have been scored."""
        valid = [score for k in examples if not math.isnan(score := entry.scores[k])]
        failures = len(examples) - len(valid)
        return -failures * (self.lowest < 0), math.fsum(valid), -failures

    def mean(self, entry: Entry, examples: Sequence[int]) -> float:
        """The mean score on examples on which a candidate has been scored."""
        return math.fsum(self.value(entry.scores[k]) for k in examples) / len(examples)

    def common(self, *entries: Entry) -> list[int]:
        """The validation examples on which all of these have been scored."""
        examples = self.task.val
        for entry in entries:
            examples = [k for k in examples if k in entry.scores]
        return examples

    def is_complete(self, entry: Entry) -> bool:
        """Whether a candidate has been scored on every validation example."""
        return entry.scores.keys() >= self._val

    def score(self, entry: Entry) -> float:
        """The mean validation score; minus infinity until all of it is known, or if all failed."""
        if not self.is_complete(entry) or all(math.isnan(entry.scores[k]) for k in self._val):
            return -math.inf
        return self.mean(entry, self.task.val)

    def estimate(self, entry: Entry) -> float:
        """The same, guessed for a partly scored candidate: the champion's scores on the same
        examples tell how hard those are."""
        if not (known := self.common(entry)):
            return -math.inf
        allowance = self.score(self.champion) - self.mean(self.champion, known)
        return self.mean(entry, known) + (allowance if math.isfinite(allowance) else 0.0)

    def metrics(self, entry: Entry) -> dict[str, float]:
        """The means of a candidate's sub-scores on validation examples."""
        values = defaultdict(list)
        for example in self.common(entry):
            for name, value in entry.metrics.get(example, {}).items():
                values[name].append(value)
        return {name: fmean(each) for name, each in values.items()}

    def offer(self, entry: Entry) -> None:
        """Bring the frontier up to date with what is known of a candidate."""
        self.frontier.offer(entry, self.estimate(entry))

    def specialist(self, example: int) -> Entry:
        """The best on one example; the champion, if no other is ahead by more than noise."""
        known = [entry for entry in (self.champion, *self.kept) if example in entry.scores]
        if self.noise:
            known[1:] = [entry for entry in known[1:] if self._is_ahead(entry, known[0], example)]
        return max(known, key=lambda entry: self.rank(entry, [example]))

    def _is_ahead(self, entry: Entry, rival: Entry, example: int) -> bool:
        shares = sum(1 / max(len(self.counted(e, example)), 1) for e in (entry, rival))
        gap = self.value(entry.scores[example]) - self.value(rival.scores[example])
        return gap > SPECIALIST_LEAD * math.sqrt(self.noise.variance * shares)

    def _remember(self, entry: Entry, example: int, outcome: Outcome) -> None:
        score, best = outcome.score, self.best_outputs.get(example)
        if example in self._val and (best is None or score > best[0]):
            info = outcome.info if outcome.is_cut else outcome.given
            self.best_outputs[example] = score, entry, info
        if self._remembered:
            evaluations = self.best_evaluations[example]
            evaluation = {"score": score, "side_info": outcome.given}
            bisect.insort(evaluations, evaluation, key=lambda e: -e["score"])
            del evaluations[self._remembered :]
