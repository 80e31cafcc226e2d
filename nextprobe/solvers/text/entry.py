"""The records of a search: a candidate with its scores, and one attempt at a new candidate."""

from collections import Counter
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from nextprobe.core.model.messages import Reply
from nextprobe.solvers.text.interface import Candidate, Prompt, SideInfo


class Move(StrEnum):
    """How a candidate came about."""

    SEED = "seed"
    REFLECT = "reflect"
    MERGE = "merge"
    REFINE = "refine"
    TUNE = "tune"


class Verdict(StrEnum):
    """What became of an attempt."""

    PENDING = "pending"
    UNUSABLE = "unusable"
    DUPLICATE = "duplicate"
    REJECTED = "rejected"
    KEPT = "kept"


@dataclass(eq=False, slots=True)
class Entry:
    """A distinct text. `index` is its place among the kept ones, if it has been kept. The dicts
    are by example; `feedback` holds training examples only."""

    id: int
    parts: Candidate
    parents: tuple["Entry", ...]
    move: Move
    spent: int
    index: int | None = None
    scores: dict[int, float] = field(default_factory=dict)
    repeats: dict[int, list[float]] = field(default_factory=dict)
    metrics: dict[int, dict[str, float]] = field(default_factory=dict)
    feedback: dict[int, SideInfo] = field(default_factory=dict)
    shown: Counter[int] = field(default_factory=Counter)
    setbacks: list["Attempt"] = field(default_factory=list)
    turn: int = 0  # Counts the rewrites of it and of its ancestors, to take parts in turn.


Pair = tuple[Entry, int]  # A candidate and an example.


class Exchange(NamedTuple):
    """One call of a model, about one part."""

    part: str
    prompt: Prompt
    reply: Reply


@dataclass(eq=False, slots=True)
class Attempt:
    """Rewriting `parts` of the first parent, from its results on `examples`. A second parent is
    merged in, and `inspirations` are only shown. It ends in a `draft` or a `fault`."""

    id: int
    move: Move
    parents: tuple[Entry, ...] = ()
    examples: list[int] = field(default_factory=list)
    parts: list[str] = field(default_factory=list)
    inspirations: tuple[Entry, ...] = ()
    gated: bool = True
    remembers: bool = True
    iteration: int = 0
    exchanges: list[Exchange] = field(default_factory=list)
    draft: Candidate | None = None
    fault: str = ""
    error: Exception | None = None
    child: Entry | None = None
    verdict: Verdict = Verdict.PENDING
