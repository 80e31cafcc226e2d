"""A candidate as fixed text around numbers."""

import re
from functools import cached_property

from nextprobe.core.errors import InputError
from nextprobe.solvers.text.constants import finding
from nextprobe.solvers.text.constants.axes import Axis
from nextprobe.solvers.text.interface import Candidate
from nextprobe.solvers.text.task import REFINER

MOST_NUMBERS = 100

Point = tuple[float, ...]


class Template:
    """A mark in any part makes the marked numbers the only ones. Of too many that are not marked,
    those with names are taken first, and floats before integers; `left_out` counts the others."""

    def __init__(self, parts: Candidate) -> None:
        self._parts, texts = parts, {k: text for k, text in parts.items() if k != REFINER}
        found = [(part, n) for part, text in texts.items() for n in finding.marked(text)]
        if len(found) > MOST_NUMBERS:
            raise InputError(f"{len(found)} numbers are marked; the limit is {MOST_NUMBERS}.")
        found = found or [(part, n) for part, text in texts.items() for n in finding.likely(text)]
        axes = [Axis.of(n, parts[part][n.start : n.end]) for part, n in found]
        free = [k for k, axis in enumerate(axes) if axis.low < axis.high]
        free.sort(key=lambda k: (not axes[k].name, axes[k].is_whole))
        taken = free[:MOST_NUMBERS]
        self.left_out = len(free) - len(taken)
        self.axes = [axes[k] for k in taken]
        self.start: Point = tuple(axis.origin for axis in self.axes)
        self._slots = {
            part: sorted(
                (found[k][1], place) for place, k in enumerate(taken) if found[k][0] == part
            )
            for part in parts
        }

    def fill(self, point: Point) -> Candidate:
        """The candidate with these numbers. One that has not moved is written as it was."""
        return {part: self._filled(part, point) for part in self._parts}

    def read(self, parts: Candidate) -> Point | None:
        """The reverse; None for a candidate that `fill` does not give."""
        values = list(self.start)
        for part, slots in self._slots.items():
            if not (match := self._patterns[part].fullmatch(parts[part])):
                return None
            for (_, place), written in zip(slots, match.groups(), strict=True):
                values[place] = finding.value_of(written.strip("()"))
        return tuple(values) if self.fill(tuple(values)) == parts else None

    @cached_property
    def fixed(self) -> tuple[tuple[str, ...], ...]:
        """The text between the numbers. Candidates that share it have one structure."""
        return tuple(self._between(part) for part in self._parts)

    @cached_property
    def _patterns(self) -> dict[str, re.Pattern[str]]:
        slot = rf"(\(-{finding.NUMBER}\)|{finding.NUMBER})"
        joined = (slot.join(map(re.escape, pieces)) for pieces in self.fixed)
        return dict(zip(self._parts, map(re.compile, joined), strict=True))

    def _between(self, part: str) -> tuple[str, ...]:
        edges = [0, *(edge for n, _ in self._slots[part] for edge in (n.start, n.end)), None]
        return tuple(self._parts[part][a:b] for a, b in zip(edges[::2], edges[1::2], strict=True))

    def _filled(self, part: str, point: Point) -> str:
        text, between = self._parts[part], self._between(part)
        pieces = [between[0]]
        for (literal, place), after in zip(self._slots[part], between[1:], strict=True):
            written = text[literal.start : literal.end]
            if point[place] != self.start[place]:
                written = self.axes[place].write(point[place])
                if point[place] < 0 and after.lstrip(" ").startswith("**"):
                    written = f"({written})"
            pieces += [written, after]
        return "".join(pieces)
