"""Where candidates stand in the family tree: a column for each generation, in pixels."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

STEP, MARGIN = 54, 24
# The room above and below a node's centre. A kept candidate has its score below it.
KEPT_ROOM, DRAFT_ROOM = (16, 28), (7, 7)


class Member(NamedTuple):
    """A candidate in outline. `place` is its index in the result, and None for a draft. `score`
    is an estimate unless it `is_complete`, and NaN if there is none; it was known after `spent`
    evaluations, and at that `cost`."""

    id: int
    place: int | None
    parents: Sequence[int]
    move: str
    score: float
    is_complete: bool
    has_failed: bool
    spent: int
    cost: float

    @property
    def name(self) -> str:
        """What the page calls it."""
        return f"draft {self.id}" if self.place is None else f"candidate {self.place}"


class Node(NamedTuple):
    """A candidate at its centre."""

    member: Member
    x: int
    y: int


class Edge(NamedTuple):
    """From a parent to a child. If it `skips`, the candidates between them are not drawn."""

    start: Node
    end: Node
    skips: bool
    on_line: bool

    @property
    def path(self) -> str:
        """In SVG. It bends between two columns, and crosses any others at its lower end's level."""
        start, end = self.start, self.end
        x = start.x if end.y >= start.y else end.x - STEP
        bend = f"C{x + 0.6 * STEP:g} {start.y} {x + 0.4 * STEP:g} {end.y} {x + STEP - 8} {end.y}"
        return f"M{start.x} {start.y}H{x}{bend}H{end.x}"


class Tree(NamedTuple):
    """The edges of the winner's line come last, to be drawn on top."""

    nodes: list[Node]
    edges: list[Edge]
    width: int
    height: int


def lay_out(members: Sequence[Member], shown: Collection[int], line: Collection[int]) -> Tree:
    """The winner's `line` runs along the top. Parents come before their children in `members`."""
    nearest: dict[int, int | None] = {}  # Itself if it is shown, or else its nearest such ancestor.
    links: dict[int, dict[int, bool]] = {}
    generation: dict[int, int] = {}
    columns = defaultdict(list)
    for member in members:
        own, above = member.id, [nearest[parent] for parent in member.parents]
        nearest[own] = own if own in shown else next(iter(above), None)
        if own in shown:
            links[own] = {k: k not in member.parents for k in above if k is not None}
            generation[own] = max((generation[k] + 1 for k in links[own]), default=0)
            columns[generation[own]].append(member)
    nodes: dict[int, Node] = {}
    for column in range(len(columns)):
        level = {m.id: next((nodes[k].y for k in links[m.id]), MARGIN) for m in columns[column]}
        # A line that passes by, on its way to a merge, keeps the top of this column.
        is_passed = any(generation[k] > column for k in generation if k in line)
        has_own = any(member.id in line for member in columns[column])
        free = MARGIN + DRAFT_ROOM[1] if is_passed and not has_own else 0
        order = sorted(
            columns[column], key=lambda m: (m.id not in line, m.place is None, level[m.id])
        )
        for member in order:
            over, under = DRAFT_ROOM if member.place is None else KEPT_ROOM
            y = max(level[member.id], free + over)
            nodes[member.id], free = Node(member, MARGIN + column * STEP, y), y + under
    edges = [
        Edge(nodes[parent], nodes[child], skips, child in line and k == 0)
        for child, parents in links.items()
        for k, (parent, skips) in enumerate(parents.items())
    ]
    width = 2 * MARGIN + STEP * max(len(columns) - 1, 0)
    height = max((node.y for node in nodes.values()), default=0) + KEPT_ROOM[1] + 4
    return Tree(list(nodes.values()), sorted(edges, key=lambda e: e.on_line), width, height)
