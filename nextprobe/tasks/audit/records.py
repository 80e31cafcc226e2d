"""Each attempt's rows against its summary and the manifest."""

import math
from collections.abc import Iterator

import numpy as np

from nextprobe.tasks.audit.findings import Check, Findings, counted
from nextprobe.tasks.audit.history import NO_ROWS, History, Places, Record
from nextprobe.tasks.setup.manifest import Manifest
from nextprobe.tasks.storage import spool

FAILURES = (spool.ERROR, spool.TIMEOUT, spool.CRASHED, spool.OUTAGE)
STATUSES = (spool.COMPLETED, spool.INTERRUPTED, *FAILURES)

Misfit = tuple[str, str]
"""A kind of fault, and the case in words."""


class Records:
    """Checks what needs no library."""

    def __init__(self, manifest: Manifest, found: Findings) -> None:
        self._manifest, self._found = manifest, found
        self._budgets = manifest.budgets()
        self._dimensions = {problem.name: problem.dimension for problem in manifest.problems}
        found.begin(Check.RECORDS)

    def check(self, history: History) -> list[tuple[Record, Places]]:
        """Give the attempts that have rows and are in good shape."""
        known = {record.key for record in history.records}
        for key, rows in history.rows.items():
            if key not in known:
                what = f"there is no summary for {counted(rows.size, 'evaluation')}"
                Record(key, {}, history.name).blame(self._found, Check.RECORDS, "summary", what)
        sound = []
        for record in history.records:
            rows = history.rows.get(record.key, NO_ROWS)
            if misfit := next(self._misfits(history, record, rows), None):
                record.blame(self._found, Check.RECORDS, *misfit)
            elif rows.size:
                sound.append((record, rows))
        return sound

    def _misfits(self, history: History, record: Record, rows: Places) -> Iterator[Misfit]:
        """Each test may rely on those before it."""
        key, summary = record.key, record.summary
        if key.arm not in self._manifest.arms:
            yield "arm", "the manifest has no such arm"
        if key.problem not in self._budgets:
            yield "problem", "the manifest has no such problem"
        if summary["status"] not in STATUSES:
            yield "status", f"the status {summary['status']!r} is unknown"
        if summary["budget"] != (budget := self._budgets[key.problem]):
            yield "budget", f"its budget is {summary['budget']}, and the manifest's is {budget}"
        numbers = history.column("evaluation")[rows]
        if (wrong := np.flatnonzero(numbers != np.arange(1, rows.size + 1))).size:
            due, number = wrong[0] + 1, numbers[wrong[0]]
            lapse = f"{due} is missing" if number > due else f"{number} is one too many"
            yield "numbers", f"evaluation {lapse}"
        counts = {"evaluations": rows.size}
        if self._manifest.domains:
            tests = int((history.column("split")[rows] == "test").sum())
            counts = {"evaluations": rows.size - tests, "test_evaluations": tests}
        if (spent := counts["evaluations"]) > budget:
            yield "overspent", f"it has {spent} evaluations on a budget of {budget}"
        for column, count in counts.items():
            if summary[column] != count:
                yield "count", f"its summary has {column} = {summary[column]}, its rows {count}"
        if not self._manifest.domains:
            yield from self._numeric_misfits(history, record, rows)

    def _numeric_misfits(self, history: History, record: Record, rows: Places) -> Iterator[Misfit]:
        summary, dimension = record.summary, self._dimensions[record.key.problem]
        if not rows.size and summary["status"] == spool.COMPLETED:
            yield "empty", "it is completed, yet has not evaluated its start"
        if (wrong := np.flatnonzero((sizes := history.sizes[rows]) != dimension)).size:
            size = counted(sizes[wrong[0]], "variable")
            yield "dimension", f"evaluation {wrong[0] + 1} has {size}, not {dimension}"
        clean = history.column("clean")[rows]
        due = {
            "start": clean[0] if rows.size else math.nan,
            "best": np.fmin.reduce(clean, initial=math.nan),
        }
        if rows.size and (answer := summary["returned_x"]) is not None:
            if len(answer) != dimension:
                yield "answer", f"its answer has {counted(len(answer), 'variable')}"
            there = clean[(history.points(rows) == answer).all(axis=1)]
            if there.size and summary["returned"] not in there:
                due["returned"] = there[-1]
        for column, value in due.items():
            if summary[column] != value and not (math.isnan(value) and math.isnan(summary[column])):
                yield column, f"its summary has {column} = {summary[column]}, its rows {value}"
