"""What an audit finds, and how it is put."""

from collections import Counter
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

from nextprobe.core.excerpts import tidy
from nextprobe.tasks.storage.attempts import Key, Row

RUN_AGAIN = "Run the sweep again"


class Check(Enum):
    """The checks, in the order in which they are shown."""

    MANIFEST = "manifest is consistent"
    FILES = "files are as written"
    RECORDS = "records fit the manifest and the budgets"
    ATTEMPTS = "one selected attempt a trial"
    STARTS = "equal starts"
    ROTATIONS = "orthogonal rotations"
    OBSERVED = "observed values follow from clean ones"
    REPLAY = "clean values replay"
    VIEWS = "tables match the records"


class Record(NamedTuple):
    """An attempt's summary, and the history that holds it."""

    key: Key
    summary: Row
    file: str


@dataclass(frozen=True)
class Audit:
    """A sweep is sound if it has no faults. `checks` lacks those that could not be made."""

    faults: list[str]
    notes: list[str]
    accounting: dict[str, int]
    checks: dict[str, bool]


class Findings:
    """Collects faults, keeping the first of each kind and a count."""

    def __init__(self) -> None:
        self._first: dict[tuple[Check, str], tuple[str, str]] = {}
        self._counts: Counter[tuple[Check, str]] = Counter()
        self._made: set[Check] = set()
        self._notes: list[str] = []

    def begin(self, *checks: Check) -> None:
        """These are made, and pass unless a fault is found."""
        self._made.update(checks)

    def fault(self, check: Check, kind: str, what: str, remedy: str, count: int = 1) -> None:
        """`what` is the first of `count` cases. Neither it nor the remedy ends in a full stop."""
        self._made.add(check)
        self._first.setdefault((check, kind), (what, remedy))
        self._counts[check, kind] += count

    def blame(self, record: Record, check: Check, kind: str, what: str, count: int = 1) -> None:
        """Report a fault within a history that is as it was written."""
        remedy = f"Delete {record.file}, and run the sweep again"
        self.fault(check, kind, f"{record.key}: {what}", remedy, count)

    def note(self, text: str) -> None:
        """Something worth knowing that is no fault."""
        self._notes.append(text)

    def failed(self, *checks: Check) -> bool:
        """Whether any of these has found a fault."""
        return any(check in checks for check, _ in self._first)

    def audit(self, accounting: dict[str, int]) -> Audit:
        """The outcome."""
        faults = []
        for key in sorted(self._first, key=lambda key: list(Check).index(key[0])):
            (what, remedy), more = self._first[key], self._counts[key] - 1
            others = f" (and {more:,} more like it)" * bool(more)
            faults.append(_printable(f"{tidy(what)}{others}. {remedy}."))
        checks = {check.value: not self.failed(check) for check in Check if check in self._made}
        return Audit(faults, list(map(_printable, self._notes)), accounting, checks)


def counted(number: int, noun: str) -> str:
    """As in "1 file" and "2 files"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else "?" for letter in text)
