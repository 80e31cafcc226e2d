"""Evaluations already paid for, from a table with a column for each variable and the value."""

import math
import re
from collections.abc import Sequence
from pathlib import Path

from nextprobe.core.errors import InputError
from nextprobe.core.names import choose
from nextprobe.core.tables import read_table
from nextprobe.core.tables.numbers import NUMERIC, decimal_mark, number
from nextprobe.core.tables.table import Table, label

VALUE_NAMES = ("fun", "value", "objective", "result", "cost", "loss", "f", "y")
OWN_COLUMNS = {"fun", "failed", "tool", "chosen_by"}  # Of `nextprobe show --csv`.
COUNTER = re.compile(
    r"((run|trial|case|evaluation|eval|row)_?)?(id|no\.?|nr\.?|number|index)?|unnamed\W*_?0"
)
FIGURE = re.compile(rf"{NUMERIC.pattern}|[-+]?(?i:inf(inity)?)$|[A-Z]{{3}} \d")  # As in USD 3.
DATE = re.compile(r"\d{1,4}([-/.])\d\d?\1\d")
FAILURE_WORDS = ("nan", "na", "n/a", "failed", "fail", "error", "crash", "crashed", "timeout")


def read_earlier(
    path: Path, names: Sequence[str], value_column: str | None
) -> tuple[list[list[float]], list[float]]:
    """The points and their values. A row with no value is left out."""
    if not path.is_file():
        raise InputError(f"There is no history file {str(path)!r}.")
    table = read_table(path, names)
    columns = table.columns(names)
    if not table.rows:
        raise InputError(f"{path} has no row below its header. Add some, or give no history.")
    last = _value_column(table, columns, value_column)
    rows = [row for row in table.rows if row.cell(last)]
    if not rows:
        raise InputError(
            f"{path} has no row with a value in the column {table.header[last]!r}. Name another "
            "with --value-column, or give no history."
        )
    mark = decimal_mark(table, (row.cell(k) for row in rows for k in (*columns, last)))
    points, values = [], []
    for row in rows:
        where, value = table.where(row), row.cell(last)
        points.append([number(row.cell(k), mark, where) for k in columns])
        if not all(map(math.isfinite, points[-1])):
            raise InputError(f"{where}: a variable is not finite; correct or delete the line.")
        values.append(math.nan if _is_failure(value) else number(value, mark, where))
    return points, values


def _is_failure(cell: str) -> bool:
    return cell.casefold() in FAILURE_WORDS or bool(re.match("#[^#]", cell))


def _value_column(table: Table, taken: list[int], name: str | None) -> int:
    others = {k: heading for k, heading in enumerate(table.header) if heading and k not in taken}
    if name is None and set(others.values()) >= OWN_COLUMNS:
        name = "fun"
    if name is not None:
        name = choose("column", name, dict.fromkeys(others.values()))
        possible = [k for k in others if others[k] == name]
    else:
        for k in range(1, len(table.header)):  # A first one with no heading is an index.
            if not table.header[k] and any(FIGURE.match(row.cell(k)) for row in table.rows):
                raise InputError(f"{table.path}: column {k + 1} has no heading; give it one.")
        named = [k for k in others if label(others[k]) in VALUE_NAMES]
        possible = [k for k in others if k in named or _may_be_values(table, k, not named)]
    if len(possible) == 1:
        return possible[0]
    if not possible:
        raise InputError(
            f"{table.path} has no column for the value among {table.header!r:.400}. Add one "
            "called 'value', or name it with --value-column."
        )
    raise InputError(
        f"{table.path}: the value to minimize could be in the column "
        f"{' or '.join(repr(others[k]) for k in possible):.400}. Name it with --value-column, "
        "or with value_column in a job file."
    )


def _may_be_values(table: Table, column: int, if_empty: bool) -> bool:
    """Remarks, dates and the rows' own numbers cannot be."""
    cells = [cell for row in table.rows if (cell := row.cell(column))]
    name = label(table.header[column])
    if name in ("date", "timestamp") or (COUNTER.fullmatch(name) and all(map(str.isdigit, cells))):
        return False
    has_numbers = any(FIGURE.match(cell) and not DATE.match(cell) for cell in cells)
    return has_numbers or (if_empty and all(map(_is_failure, cells)))
