"""Validation that buys only the evidence it needs.

A child runs against the leader on the first `depth` examples of one shuffled order, and stops as
soon as it cannot plausibly win. The depth grows with the spending, since early gains are large
and late ones small. Only now and then, and at the end, is the leader scored on all examples.
"""

import math
import random
from collections.abc import Sequence
from statistics import NormalDist, fmean

from nextprobe.solvers.text.budget import Budget
from nextprobe.solvers.text.config import EngineConfig
from nextprobe.solvers.text.confirmation import Confirmation
from nextprobe.solvers.text.entry import Entry
from nextprobe.solvers.text.pool import Pool
from nextprobe.solvers.text.scorer import Scorer
from nextprobe.solvers.text.task import Mode

NORMAL = NormalDist()
FIRST_LOOK = 3  # Examples, before any runner is dropped.
# The depth is the most of so many examples, and these shares of the budget and of the spending.
LEAST_DEPTH, DEPTH_OF_BUDGET, DEPTH_OF_SPENT = 8, 0.01, 0.05
HOPELESS = 0.15  # A runner stops when its chance to win is below this.
PRIOR_EXAMPLES = 4.0  # The weight of the belief that a child is like its parent.
CHECKPOINT = 8.0  # Validation sets' worth of spending between full scorings.
FINALISTS = 3
LARGE_RESERVE = 4  # Validation sets' worth.
REPEATED = 2  # Evaluations that a challenger repeats under noise, if they make whole passes.


class Racing:
    """Decides who leads and who is champion. The run would stop at the score `target`."""

    def __init__(
        self, pool: Pool, scorer: Scorer, budget: Budget, engine: EngineConfig, target: float
    ) -> None:
        self._pool, self._scorer, self._budget, self._engine = pool, scorer, budget, engine
        self.confirmation = Confirmation(pool, scorer, budget)
        self._workers, self._target = engine.max_workers or 1, target
        self._order = list(dict.fromkeys(pool.task.val))
        random.Random(f"order {int(engine.seed or 0)}").shuffle(self._order)
        self.depth = len(self._order)
        self.leaders: list[Entry] = []
        self.checked_at = 0
        self._spread: float | None = None  # The usual variance of a difference in scores.

    @property
    def searched(self) -> int:
        """The evaluations spent, but for the repeats that found no noise: they steer nothing."""
        noise = self._pool.noise
        return self._budget.spent - (0 if noise else noise.repeats)

    def spare(self) -> int:
        """The evaluations that are held back, for confirming the winner and for the test set."""
        return self.confirmation.reserve() + self._pool.task.test_cost

    def need(self) -> float:
        """The evaluations without which no new candidate could become the champion."""
        size = len(self._order)  # Under noise, its confirmation scores it fully.
        return self.spare() + (min(size, LEAST_DEPTH) if self._pool.noise else size)

    def deepen(self, proposals_left: float) -> None:
        """Set the depth for the next round."""
        spent, room = self._budget.spent, self._budget.room()
        depths = [LEAST_DEPTH, DEPTH_OF_SPENT * self.searched, DEPTH_OF_BUDGET * (spent + room)]
        if proposals_left < math.inf:
            depths.append(room / (proposals_left + 1))
        self.depth = int(min(max(depths) if self._engine.racing else math.inf, len(self._order)))

    def race(self, runners: Sequence[Entry], rng: random.Random) -> None:
        """Find out whether any of these new candidates should lead."""
        pool, sample = self._pool, self._order[: self.depth]
        # Whoever leads afterwards can still be scored fully.
        spare = max(self.need() - self.depth, self.spare())
        rival = pool.leader
        if is_deeper := any(k not in rival.scores for k in sample):
            self._scorer.measure([(rival, k) for k in sample], self.spare())
            self._challenge(rival)
        self._run(runners, rival, rng.sample(sample, len(sample)), spare)
        for runner in runners:
            if all(k in runner.scores for k in sample):
                self._weigh(runner)
        for entry in dict.fromkeys([*runners, *[rival] * is_deeper]):
            pool.offer(entry)

    def checkpoint(self) -> None:
        """Score the leader fully if that is due, or if it seems to have reached the target."""
        pool, size = self._pool, len(self._order)
        is_due = self.searched - self.checked_at >= CHECKPOINT * size
        if pool.leader is not pool.champion and (
            pool.estimate(pool.leader) >= self._target
            or (is_due and self._budget.room() >= 2 * size + self.need())
        ):
            self._complete([pool.leader])
            pool.leader = pool.champion
        elif is_due and pool.noise and self._passes(pool.champion) < self._most_passes():
            self._measure_again(pool.champion)
            self.checked_at = self.searched
            self._reconsider()

    def final(self) -> None:
        """Let the latest leaders run for the championship, as far as the budget goes."""
        pool = self._pool
        latest = dict.fromkeys([pool.leader, *reversed(self.leaders)])
        finalists = [e for e in list(latest)[:FINALISTS] if not pool.is_complete(e)]
        self._complete(finalists)
        self._reconsider()

    def settle_specialists(self) -> None:
        """Under noise, measure each task's best again, until the best is one that has been."""
        pool = self._pool
        while pool.noise and pool.task.mode == Mode.MULTI:
            holders = [(pool.specialist(task), task) for task in self._order]
            lucky = [(entry, task) for entry, task in holders if task not in entry.draws]
            if not (lucky and self._scorer.measure(lucky, self.spare(), again=True)):
                return

    def draw_on_reserve(self) -> None:
        """Score the leader fully out of a large reserve. That may show a lead which needs less."""
        pool = self._pool
        if self.confirmation.reserve() >= LARGE_RESERVE * len(self._order):
            self._scorer.measure([(pool.leader, k) for k in self._order], pool.task.test_cost)
            pool.offer(pool.leader)
            self._challenge(pool.leader)

    def _complete(self, finalists: list[Entry]) -> None:
        pool = self._pool
        for entry in finalists:
            missing = [k for k in self._order if k not in entry.scores]
            if len(missing) <= self._budget.room() - self.spare():
                self._run([entry], pool.champion, missing, self.spare(), caution=4)
                pool.offer(entry)
                self._challenge(entry)
        self.checked_at = self.searched

    def _run(
        self,
        runners: Sequence[Entry],
        rival: Entry,
        sample: list[int],
        spare: float,
        caution: float = 1,
    ) -> None:
        """Score runners on growing stretches of the sample, and drop the hopeless between them."""
        # Scores from before the race are a runner's best: they are why it is here.
        earlier = {runner: set(runner.scores) for runner in runners}
        field, done = list(runners), 0
        while field and done < len(sample):
            step = max(FIRST_LOOK, done // 2, -(-self._workers // len(field)))
            stretch = sample[done : done + step] if self._engine.racing else sample
            done += len(stretch)
            if not self._scorer.measure([(r, k) for r in field for k in stretch], spare):
                break
            least = HOPELESS / caution
            field = [r for r in field if self._chance(r, rival, earlier[r]) >= least]
        for runner in runners:
            if gaps := self._gaps(runner, rival, self._pool.common(runner, rival)):
                spread = fmean(gap * gap for gap in gaps)
                self._spread = spread if self._spread is None else 0.8 * self._spread + 0.2 * spread

    def _chance(self, runner: Entry, rival: Entry, earlier: set[int]) -> float:
        """That the runner's total would be the higher, were both scored on all examples."""
        pool, prior = self._pool, PRIOR_EXAMPLES
        known = pool.common(runner, rival)
        if pool.rank(runner, known)[0] < pool.rank(rival, known)[0]:
            return 0.0
        fresh = [k for k in known if k not in earlier]
        gaps, unknown = self._gaps(runner, rival, fresh), len(pool.task.val) - len(known)
        if not (gaps and unknown) or self._is_specialist(runner, fresh):
            return 1.0
        # The gaps' mean is drawn toward the parent's, and their variance toward earlier races'.
        parent = runner.parents[0]
        before = self._gaps(parent, rival, pool.common(parent, rival))
        weight = len(gaps) + prior
        mean = (math.fsum(gaps) + prior * math.fsum(before) / (len(before) + prior)) / weight
        usual = fmean(gap * gap for gap in gaps) if self._spread is None else self._spread
        variance = (math.fsum((gap - mean) ** 2 for gap in gaps) + prior * usual) / weight
        # The rest of the total is unsure through its own scatter, and through that of the mean.
        total = math.fsum(self._gaps(runner, rival, known)) + unknown * mean
        deviation = math.sqrt(variance * (unknown + unknown**2 / weight))
        return NORMAL.cdf(total / deviation) if deviation else float(total >= 0)

    def _is_specialist(self, runner: Entry, tasks: list[int]) -> bool:
        """Among many tasks, one that keeps setting records is worth trying on the others."""
        if self._pool.task.mode != Mode.MULTI:
            return False
        return 4 * sum(self._pool.holds(runner, task) for task in tasks) >= len(tasks)

    def _gaps(self, runner: Entry, rival: Entry, examples: list[int]) -> list[float]:
        if runner is rival:
            return []
        value = self._pool.value
        gaps = [value(runner.scores[k]) - value(rival.scores[k]) for k in examples]
        return [gap for gap in gaps if math.isfinite(gap)]

    def _weigh(self, runner: Entry) -> None:
        """A runner that has finished the sample leads if it is no worse: it has gains to show."""
        pool = self._pool
        self._challenge(runner)
        known = pool.common(runner, pool.leader)
        if pool.rank(runner, known) >= pool.rank(pool.leader, known):
            pool.leader = runner
            self.leaders.append(runner)

    def _challenge(self, entry: Entry) -> None:
        """Under noise, a challenger is measured again until it is beyond luck, or behind."""
        pool = self._pool
        while (
            entry is not pool.champion
            and pool.is_complete(entry)
            and self._outranks(entry, pool.champion)
        ):
            if not pool.noise or self._is_beyond_luck(entry):
                pool.champion = entry
            elif not self._measure_again(entry):
                return

    def _is_beyond_luck(self, entry: Entry) -> bool:
        """A challenger is far ahead, or has been measured as often as the champion."""
        pool, size = self._pool, len(self._order)
        gap = (pool.score(entry) - pool.score(pool.champion)) * math.sqrt(size)
        if pool.noise.freedom and gap > pool.noise.tolerance:
            return True
        theirs = min(self._passes(pool.champion), self._most_passes())
        return self._passes(entry) >= max(REPEATED // size, theirs)

    def _outranks(self, entry: Entry, champion: Entry) -> bool:
        """On a tie in validation the later one wins, for what it has gained in training. The seed
        gives way only to a better score."""
        ours, theirs = (self._pool.rank(e, self._pool.task.val) for e in (entry, champion))
        is_later = self._pool.task.mode == Mode.GENERAL and entry.id > champion.id > 0
        return ours > theirs or (ours == theirs and is_later)

    def _reconsider(self) -> None:
        """After repeats, or the first negative score, the ranking may have changed."""
        pool = self._pool
        for entry in sorted(pool.kept, key=pool.score, reverse=True):
            self._challenge(entry)
        if not pool.noise or pool.is_complete(pool.leader):  # Or its confirmation may score it.
            pool.leader = pool.champion
        pool.frontier.records.clear()
        for entry in pool.kept:
            pool.offer(entry)

    def _measure_again(self, entry: Entry) -> bool:
        passes = self._passes(entry)
        pairs = [(entry, k) for k in self._order if _repeats_on(entry, k) == passes]
        affordable = len(pairs) <= self._budget.room() - self.spare()
        return affordable and self._scorer.measure(pairs, again=True)

    def _passes(self, entry: Entry) -> int:
        """How often a candidate has been measured again on every example."""
        return min(_repeats_on(entry, k) for k in self._order)

    def _most_passes(self) -> float:
        return math.log2(1 + self._budget.spent / len(self._order))


def _repeats_on(entry: Entry, example: int) -> int:
    return len(entry.draws.get(example, [0])) - 1
