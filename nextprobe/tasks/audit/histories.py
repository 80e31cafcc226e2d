"""Each history against its checksum, and each attempt's rows against its summary and the manifest.
Nothing in a file is trusted."""

import json
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from pydantic import ValidationError

from nextprobe.tasks.findings import RUN_AGAIN, Check, Record, counted
from nextprobe.tasks.storage.attempts import ATTEMPT, KEY_COLUMNS, STATUSES, Key, key_of
from nextprobe.tasks.storage.mending import DAMAGED
from nextprobe.tasks.storage.store import DamagedError, History, Store, matches, read
from nextprobe.tasks.suites.base import Auditor, Misfit, Suite

REDO = f"{RUN_AGAIN}, which runs its trials anew"


class Histories:
    """Hands each attempt that is in good shape to the suite's auditor."""

    def __init__(self, store: Store, suite: Suite, auditor: Auditor) -> None:
        self._store, self._auditor, self._found = store, auditor, auditor.found
        self._columns, self._manifest = suite.columns, suite.manifest
        self._budgets = suite.manifest.budgets()

    def check(self) -> list[Record]:
        """Check every file, and give the attempts in those that can be read."""
        store, found, records = self._store, self._found, []
        found.begin(Check.FILES, Check.RECORDS)
        checksums = store.checksums()
        if bare := len(set(store.files()) - set(checksums)):
            found.note(f"No checksum vouches for {counted(bare, 'history file')}.")
        if aside := len(list((store.folder / DAMAGED).glob("[!.]*"))):
            found.note(f"{DAMAGED}/ holds {counted(aside, 'file')}, set aside and not checked.")
        for path in sorted({*store.files(), *store.strays(), *checksums}):
            name = path.relative_to(store.folder).as_posix()
            if path.suffix != ".parquet":
                what = f"{name} is no history, yet pandas would read it as one"
                found.fault(Check.FILES, "stray", what, "Move it elsewhere")
            elif path in checksums and not matches(path, checksums[path]):
                state = "is damaged or was edited" if path.exists() else "is gone"
                found.fault(Check.FILES, state, f"{name} {state}", REDO)
            elif history := self._read(name):
                records += self._check_attempts(history, name)
            else:
                remedy = "Delete it, and run the sweep again"
                found.fault(Check.FILES, "unreadable", f"{name} cannot be read", remedy)
        return records

    def rows_in(self, name: str) -> dict[Key, pa.Table]:
        """The rows of each attempt in a file that has been checked."""
        return _by_attempt(read(self._store.folder / name).rows)

    def _read(self, name: str) -> History | None:
        try:
            rows, summaries = history = read(self._store.folder / name)
            whole = [self._columns.model_validate(summary) for summary in summaries]
        except (DamagedError, ValidationError):
            return None
        is_ours = rows.schema.equals(self._columns.history) and all(
            summary.model_fields_set >= self._columns.model_fields.keys() for summary in whole
        )
        return history if is_ours and not any(rows[c].null_count for c in KEY_COLUMNS) else None

    def _check_attempts(self, history: History, name: str) -> list[Record]:
        records = [Record(key_of(summary), summary, name) for summary in history.summaries]
        by_attempt = _by_attempt(history.rows)
        for key in sorted(by_attempt.keys() - {record.key for record in records}):
            what = f"there is no summary for {counted(len(by_attempt[key]), 'evaluation')}"
            self._found.blame(Record(key, {}, name), Check.RECORDS, "summary", what)
        for record in records:
            rows = by_attempt.get(record.key, history.rows[:0])
            if misfit := next(self._misfits(record, rows), None):
                self._found.blame(record, Check.RECORDS, *misfit)
            elif rows and not self._manifest.is_stale(record.summary):
                self._auditor.check(record, rows)
        return records

    def _misfits(self, record: Record, rows: pa.Table) -> Iterator[Misfit]:
        """Each test may rely on those before it."""
        trial, summary = record.key.trial, record.summary
        if trial.arm not in self._manifest.arms:
            yield "arm", "the manifest has no such arm"
        if trial.problem not in self._budgets:
            yield "problem", "the manifest has no such problem"
        if summary["status"] not in STATUSES:
            yield "status", f"the status {summary['status']!r} is unknown"
        if summary["budget"] != (budget := self._budgets[trial.problem]):
            yield "budget", f"its budget is {summary['budget']}, and the manifest's is {budget}"
        numbers = rows["evaluation"].to_numpy()
        if (wrong := np.flatnonzero(numbers != np.arange(1, len(rows) + 1))).size:
            due, number = wrong[0] + 1, numbers[wrong[0]]
            lapse = f"{due} is missing" if number > due else f"{number} is one too many"
            yield "numbers", f"evaluation {lapse}"
        tally = self._columns.tally(rows)
        if (spent := tally["evaluations"]) > budget:
            yield "overspent", f"it has {spent} evaluations on a budget of {budget}"
        for column, value in tally.items():
            # In JSON, NaN equals NaN.
            if summary[column] != value and json.dumps(summary[column]) != json.dumps(value):
                yield column, f"its summary has {column} = {summary[column]}, its rows {value}"
        yield from self._auditor.misfits(record, rows)


def _by_attempt(rows: pa.Table) -> dict[Key, pa.Table]:
    """Each in the order of its evaluations' numbers."""
    rows = rows.sort_by([(column, "ascending") for column in KEY_COLUMNS])
    counts = rows.group_by(ATTEMPT, use_threads=False).aggregate([([], "count_all")])
    found, first = {}, 0
    for group in sorted(counts.to_pylist(), key=key_of):
        found[key_of(group)] = rows.slice(first, group["count_all"])
        first += group["count_all"]
    return found
