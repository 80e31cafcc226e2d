"""One file of the histories, taken apart into attempts. Nothing in it is trusted."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from nextprobe.core.errors import InputError
from nextprobe.core.types import Array
from nextprobe.tasks.audit.findings import Check, Findings
from nextprobe.tasks.dispatch.planning import MOST_TRIALS
from nextprobe.tasks.setup.manifest import require_readable
from nextprobe.tasks.storage.spool import Row
from nextprobe.tasks.storage.store import ATTEMPT, ATTEMPTS_KEY, FORMAT_KEY, HISTORY, TEXT_HISTORY

Places = NDArray[np.intp]
NO_ROWS: Places = np.empty(0, dtype=np.intp)


class UnreadableError(Exception):
    """These bytes are no history."""


class Key(NamedTuple):
    """What names an attempt."""

    arm: str
    problem: str
    repetition: int
    attempt: int

    def __str__(self) -> str:
        return f"{trial_name(*self[:3])}, attempt {self.attempt}"


def trial_name(arm: str, problem: str, repetition: int) -> str:
    """A trial as a sentence names it."""
    return f"{arm!r} on {problem!r}, repetition {repetition}"


@dataclass(frozen=True, slots=True)
class Record:
    """An attempt's summary, and the history that holds it."""

    key: Key
    summary: Row
    file: str

    def blame(self, found: Findings, check: Check, kind: str, what: str, count: int = 1) -> None:
        """Report a fault that no copy can undo."""
        remedy = f"Delete {self.file} and its copy in copies/, and run the sweep again"
        found.fault(check, kind, f"{self.key}: {what}", remedy, count)


class _Summary(BaseModel):
    model_config = ConfigDict(strict=True)

    arm: str
    problem: str
    repetition: Annotated[int, Field(ge=0, lt=MOST_TRIALS)]
    attempt: Annotated[int, Field(ge=1, lt=2**31)]
    status: str
    budget: int
    evaluations: Annotated[int, Field(ge=0, lt=2**31)]
    error: str | None


class _NumericSummary(_Summary):
    start: float
    best: float
    returned: float
    returned_x: list[float] | None


class _TextSummary(_Summary):
    test_evaluations: Annotated[int, Field(ge=0, lt=2**31)]


_NUMERIC, _TEXT = TypeAdapter(list[_NumericSummary]), TypeAdapter(list[_TextSummary])


class History:
    """`rows` says where each attempt's rows lie in `table`, in the order of their numbers."""

    def __init__(self, content: bytes, name: str, is_text: bool) -> None:
        try:
            file = pq.ParquetFile(pa.BufferReader(content))
            stored = file.metadata.metadata
            require_readable(int(stored[FORMAT_KEY]), Path(name))
            summaries = json.loads(stored[ATTEMPTS_KEY])
            (_TEXT if is_text else _NUMERIC).validate_python(summaries)
            self.table = file.read(use_threads=False).combine_chunks()
            self.table.validate(full=True)
            is_ours = self.table.schema.equals(TEXT_HISTORY if is_text else HISTORY)
        except InputError:
            raise
        except (pa.ArrowException, OSError, KeyError, TypeError, ValueError, RecursionError):
            raise UnreadableError from None
        if not is_ours or any(self.table[c].null_count for c in (*ATTEMPT, "evaluation")):
            raise UnreadableError
        self.records = [Record(Key(*(s[c] for c in ATTEMPT)), s, name) for s in summaries]
        self.name = name
        self._columns: dict[str, NDArray[Any]] = {}

    @cached_property
    def rows(self) -> dict[Key, Places]:
        """The places of each attempt's rows."""
        if not self.table.num_rows:
            return {}
        names = [self.table[c].combine_chunks().dictionary_encode().indices for c in ATTEMPT[:2]]
        keys = np.array([*(n.to_numpy() for n in names), *map(self.column, ATTEMPT[2:])])
        order = np.lexsort([self.column("evaluation"), *keys])
        firsts = np.flatnonzero(np.diff(keys[:, order]).any(axis=0)) + 1
        heads = self.table.select(ATTEMPT).take(order[np.r_[0, firsts]]).to_pylist()
        return {Key(**key): rows for key, rows in zip(heads, np.split(order, firsts), strict=True)}

    def column(self, name: str) -> NDArray[Any]:
        """A column as an array, with NaN for a number that is absent."""
        if name not in self._columns:
            self._columns[name] = self.table[name].to_numpy()
        return self._columns[name]

    @cached_property
    def sizes(self) -> NDArray[np.int32]:
        """How many numbers each row's point has."""
        sizes: NDArray[np.int32] = pc.list_value_length(self.table["x"]).fill_null(0).to_numpy()
        return sizes

    def points(self, rows: Places) -> Array:
        """The points of some rows, which must all have one size, as [row, variable]."""
        numbers, begins = self._flat
        points: Array = numbers[begins[rows, None] + np.arange(self.sizes[rows[0]])]
        return points

    @cached_property
    def _flat(self) -> tuple[Array, Places]:
        return pc.list_flatten(self.table["x"]).to_numpy(), np.cumsum(self.sizes) - self.sizes
