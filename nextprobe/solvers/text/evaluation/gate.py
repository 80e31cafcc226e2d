"""The one way to the evaluator. Each call is charged and journalled before it starts."""

import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from functools import partial
from typing import Any

from nextprobe.solvers.parallel import collect
from nextprobe.solvers.text.entry import Entry, Pair
from nextprobe.solvers.text.evaluation.budget import Budget
from nextprobe.solvers.text.evaluation.evaluator import Caller, Outcome, Request
from nextprobe.solvers.text.evaluation.waiting import Workers
from nextprobe.solvers.text.events import Events
from nextprobe.solvers.text.interface import OptimizationState
from nextprobe.solvers.text.pool import Pool
from nextprobe.solvers.text.store import Store


class Gate:
    """Results are saved as they come, but enter the pool in the order asked, so that a seeded run
    repeats whichever worker is fastest."""

    def __init__(
        self,
        caller: Caller,
        workers: Workers,
        pool: Pool,
        budget: Budget,
        store: Store,
        events: Events,
    ) -> None:
        self._caller, self._workers, self._pool = caller, workers, pool
        self._budget, self._store, self._events = budget, store, events
        self._train = set(pool.task.train)

    def measure(
        self, pairs: Iterable[Pair], spare: float = 0, *, again: bool = False, must: bool = False
    ) -> bool:
        """Score the pairs that have no score, or all of them `again`, while the caps leave room
        for `spare` more evaluations. What `must` be scored heeds only the ceiling on their number.
        Returns whether none was left out."""
        wanted = [pair for pair in dict.fromkeys(pairs) if again or pair[1] not in pair[0].scores]
        if not wanted:
            return True
        budget, first, began = self._budget, self._budget.spent, time.monotonic()
        room = budget.left if must else budget.room() - spare
        allowed = wanted[: int(max(min(room, len(wanted)), 0))]
        outcomes: dict[int, Outcome] = {}

        def started() -> Iterator[tuple[range, Future[Any]]]:
            size = max(len(allowed), 1) if self._caller.is_batch else 1
            for place in range(0, len(allowed), size):
                if not must and budget.room() <= 0:
                    return
                group = allowed[place : place + size]
                self._store.charge(budget.spent, group)
                budget.spent += len(group)
                work = partial(self._caller, [self._request(*pair) for pair in group])
                yield range(place, place + size), self._workers.start(work, size == len(allowed))

        def keep(places: range, produce: Callable[[], list[Outcome]]) -> None:
            results = produce()
            self._store.settle(first + places.start, results)
            outcomes.update(zip(places, results, strict=True))
            budget.evaluation_cost += sum(outcome.cost for outcome in results)
            self._events.evaluated(len(results))

        self._events.evaluating(allowed)
        try:
            collect(started(), keep, self._workers.width)
        finally:
            for place in sorted(outcomes):
                self._pool.record(*allowed[place], outcomes[place])
        budget.note_time(len(outcomes), time.monotonic() - began)
        self._events.scored([(allowed[k], outcomes[k]) for k in sorted(outcomes)])
        return len(outcomes) == len(wanted)

    def _request(self, entry: Entry, example: int) -> Request:
        task, earlier = self._pool.task, self._pool.best_evaluations.get(example, [])
        state = OptimizationState([dict(evaluation) for evaluation in earlier])
        return Request(
            task.shown(entry.parts), task.examples[example], state, example not in self._train
        )
