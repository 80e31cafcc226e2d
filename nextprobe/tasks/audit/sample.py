"""Which evaluations are replayed."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import chain, islice, zip_longest

import numpy as np

from nextprobe.core.types import Array
from nextprobe.tasks.audit.history import Key

# The default sample has this many for each problem, and the least in all.
A_PROBLEM, LEAST = 5, 120
BESTS_FOR_ONE_OTHER = 3

Pick = tuple[Key, int]
"""An attempt, and the place of one of its evaluations."""


def choose(values: Mapping[Key, Array], size: int | None, seed: int) -> dict[Key, list[int]]:
    """Places in each attempt's clean values. The problems take turns until there are enough."""
    rng, by_problem = np.random.default_rng(seed), defaultdict(list)
    for key in sorted(values):
        by_problem[key.problem].append(key)
    if size is None:
        size = max(LEAST, A_PROBLEM * len(by_problem))
    queues = [_queue(keys, values, rng) for keys in by_problem.values()]
    turns = chain.from_iterable(zip_longest(*(queues[k] for k in rng.permutation(len(queues)))))
    chosen = defaultdict(list)
    for key, place in islice(filter(None, turns), size):
        chosen[key].append(place)
    return chosen


def _queue(
    keys: list[Key], values: Mapping[Key, Array], rng: np.random.Generator
) -> Iterator[Pick]:
    """All of a problem's evaluations, each once, with the attempts' best ones early.

    The least of all is first: an edit that gains anything makes a value low.
    """
    best = {key: int(np.nan_to_num(values[key], nan=np.inf).argmin()) for key in keys}
    shuffled = [keys[k] for k in rng.permutation(len(keys))]
    least = min(shuffled, key=lambda key: np.nan_to_num(values[key][best[key]], nan=np.inf))
    others = _others(keys, values, best, rng)
    for turn, key in enumerate(sorted(shuffled, key=lambda key: key != least), 1):
        yield key, best[key]
        if turn % BESTS_FOR_ONE_OTHER == 0:
            yield from islice(others, 1)
    yield from others


def _others(
    keys: list[Key], values: Mapping[Key, Array], best: dict[Key, int], rng: np.random.Generator
) -> Iterator[Pick]:
    begins = np.cumsum([0, *(values[key].size for key in keys)])
    for number in rng.permutation(np.arange(begins[-1], dtype=np.int32)):
        owner = int(np.searchsorted(begins, number, side="right")) - 1
        if (place := int(number - begins[owner])) != best[keys[owner]]:
            yield keys[owner], place
