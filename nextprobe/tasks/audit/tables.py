"""trials.parquet and scores.parquet against what the records give."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from nextprobe.tasks.findings import Check, Findings, counted
from nextprobe.tasks.storage.attempts import ATTEMPT
from nextprobe.tasks.storage.store import Store
from nextprobe.tasks.suites.base import Suite

REPORT = "Build the tables again with `nextprobe report` on this folder"
SCORE_ROUNDING = 1e-9


def check_tables(store: Store, suite: Suite, found: Findings) -> None:
    """The records must be whole and in good shape."""
    for name, build, tolerance in (
        ("trials.parquet", store.trials, 0),
        ("scores.parquet", lambda: suite.summarize(store).scores, SCORE_ROUNDING),
    ):
        if not (path := store.folder / name).is_file():
            found.note(f"There is no {name} to check. `nextprobe report` on this folder builds it.")
            continue
        found.begin(Check.VIEWS)
        due = pa.Table.from_pandas(build(), preserve_index=False)
        try:
            difference = _difference(pq.read_table(path), due, tolerance)
        except (pa.ArrowException, OSError, KeyError, TypeError, ValueError):
            difference = "is damaged"
        if difference:
            found.fault(Check.VIEWS, name, f"{name} {difference}", REPORT)


def _difference(stored: pa.Table, due: pa.Table, tolerance: float) -> str | None:
    """The first, in words. A column that the records do not give is left alone."""
    if stored.num_rows != due.num_rows:
        return f"has {counted(stored.num_rows, 'row')}, and the records give {due.num_rows:,}"
    for column in due.column_names:
        if column not in stored.column_names:
            return f"lacks the column {column}"
        ours, theirs = due[column], stored[column]
        if ours.equals(theirs):
            continue
        if pa.types.is_floating(ours.type) and pa.types.is_floating(theirs.type):
            same = np.isclose(theirs, ours, tolerance, tolerance / 1000, equal_nan=True)
        else:
            cells = zip(ours.to_pylist(), theirs.to_pylist(), strict=True)
            same = np.array([a == b or json.dumps(a) == json.dumps(b) for a, b in cells])
        if not same.all():
            row = int(same.argmin())
            keys = [key for key in ATTEMPT if key in due.column_names]
            where = ", ".join(f"{key} {due[key][row].as_py()!r}" for key in keys)
            return (
                f"has {column} = {theirs[row].as_py()!r} for {where}, and the records give "
                f"{ours[row].as_py()!r}"
            )
    return None
