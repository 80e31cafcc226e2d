"""trials.parquet and scores.parquet against what the records give."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from nextprobe.core.excerpts import one_line
from nextprobe.core.types import Array
from nextprobe.profiles.results import Results
from nextprobe.profiles.summary import Summary
from nextprobe.profiles.text_summary import TextSummary
from nextprobe.tasks.audit.findings import Check, Findings, counted
from nextprobe.tasks.audit.history import Key
from nextprobe.tasks.audit.ledger import Ledger
from nextprobe.tasks.setup.manifest import Manifest
from nextprobe.tasks.storage.store import ATTEMPT, select

REPORT = "Build the tables again with `nextprobe report` on this folder"
SCORE_ROUNDING = 1e-9


def check_tables(
    folder: Path, manifest: Manifest, ledger: Ledger, values: Mapping[Key, Array], found: Findings
) -> None:
    """The records must be whole and in good shape. `values` are each attempt's clean ones."""
    tables: dict[str, tuple[Callable[[], pd.DataFrame], float]] = {
        "trials.parquet": (lambda: select([record.summary for record in ledger.records]), 0),
        "scores.parquet": (lambda: _scores(manifest, ledger, values), SCORE_ROUNDING),
    }
    for name, (build, tolerance) in tables.items():
        if not (folder / name).is_file():
            found.note(f"There is no {name} to check. `nextprobe report` on this folder builds it.")
            continue
        found.begin(Check.VIEWS)
        try:
            due = pa.Table.from_pandas(build(), preserve_index=False)
        except Exception as error:  # Any column of any summary may hold anything.
            what = f"The summaries in histories/ do not make a {name} ({one_line(error)})"
            found.fault(Check.RECORDS, "table", what, "Run the sweep into a new folder")
            return
        try:
            difference = _difference(pq.read_table(folder / name), due, tolerance)
        except (pa.ArrowException, OSError, KeyError, TypeError, ValueError):
            difference = "is damaged"
        if difference:
            found.fault(Check.VIEWS, name, f"{name} {difference}", REPORT)


def _scores(manifest: Manifest, ledger: Ledger, values: Mapping[Key, Array]) -> pd.DataFrame:
    sweep = manifest.settings
    arms = [arm.name for arm in sweep.arms]
    if manifest.domains:
        trials = select([record.summary for record in ledger.selected.values()])
        measures = {domain.name: domain.measure for domain in manifest.domains}
        return TextSummary(trials, measures, arms, sweep.seed).scores
    # One problem at a time, since a table of all evaluations would take ten times the memory.
    best_so_far, summaries = [], []
    for problem, budget in manifest.budgets().items():
        block = np.full((sweep.repetitions, len(arms), budget), np.nan)
        for repetition, arm in np.ndindex(block.shape[:2]):
            record = ledger.selected[arms[arm], problem, repetition]
            block[repetition, arm, : record.summary["evaluations"]] = values.get(record.key, ())
            summaries.append(record.summary)
        best_so_far.append(np.fmin.accumulate(block, axis=2))
    dimensions = np.array([problem.dimension for problem in manifest.problems], dtype=float)
    results = Results(
        arms, list(manifest.budgets()), dimensions, best_so_far, pd.DataFrame(summaries)
    )
    return Summary(results, sweep.seed).scores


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
