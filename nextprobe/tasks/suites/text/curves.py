"""How a text run stood after given numbers of evaluations, the `marks`. At the first it has its
seed, and at the last its result."""

import math
from collections.abc import Iterable

import numpy as np

from nextprobe.core.types import Array
from nextprobe.jobs.viewing.record import TextRecord
from nextprobe.solvers.text.contents import Standing


def leaders(record: TextRecord, marks: Array) -> list[int]:
    """The index of the candidate that the search would have gone on to score fully and return."""
    ids = [standing.leader for standing in _standings(record, marks)]
    return [record.pool.entries[id].index or 0 for id in ids]


def champions(record: TextRecord, marks: Array) -> list[float]:
    """The best full score."""
    return [math.nan if s.score is None else s.score for s in _standings(record, marks)]


def each_tasks_best(record: TextRecord, marks: Array) -> list[float]:
    """The mean over tasks of the best score on each. Under noise it is that of the latest
    measurements, so that a lucky one does not count."""
    pool, tasks = record.pool, record.pool.task.val
    found_at = {each.input: each.id - 1 for each in reversed(record.contents.evaluations)}
    best = np.full((len(marks), len(tasks)), -math.inf)
    for entry in pool.kept:
        for column, task in enumerate(tasks):
            if task in entry.scores:
                is_known = marks > (found_at[entry, task] if entry.index else -1)
                score = pool.value(entry.scores[task])
                best[is_known, column] = np.maximum(best[is_known, column], score)
    return list(best.mean(axis=1))


def costs(record: TextRecord, marks: Array) -> Array:
    """Of evaluations and the proposer together; NaN if the proposer has no prices."""
    contents = record.contents
    paid: Iterable[tuple[int, float | None]] = [
        *((row.id - 1, row.cost) for row in contents.evaluations),
        *((row.spent, call.usage.cost) for row in contents.attempts for call in row.exchanges),
    ]
    when, amount = np.array(paid, dtype=float).reshape(-1, 2).T
    return np.array([*(amount[when < mark].sum() for mark in marks[:-1]), amount.sum()])


def _standings(record: TextRecord, marks: Array) -> list[Standing]:
    standings = record.contents.standings
    places = np.searchsorted([standing.spent for standing in standings], marks[:-1], "right")
    return [*(standings[max(place - 1, 0)] for place in places), standings[-1]]
