"""Evaluations already paid for, from a Parquet file or a CSV file as spreadsheets save it."""

import csv
import io
import math
import re
from collections.abc import Sequence
from pathlib import Path

from nextprobe.core.errors import InputError
from nextprobe.core.text import choose, fold, one_line

LARGEST_FILE = 100_000_000
VALUE_NAMES = ("fun", "value", "objective", "result", "cost", "loss", "f", "y")
FAILURE_WORDS = ("nan", "na", "n/a", "failed", "fail", "error", "crash", "crashed", "timeout")
MOST_TITLE_LINES = 100
SIGNS = str.maketrans({"−": "-", " ": "", "\xa0": "", "\u202f": "", "'": "", "\u2019": ""})
# 1.234 and 1,234 may be a decimal or a grouped thousand.
DOUBTFUL = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
NUMERIC = re.compile(r"\W*\d(?!/)")  # 1/s is a unit.

Lines = list[tuple[int, list[str]]]


def read_earlier(
    path: Path, names: Sequence[str], value_column: str | None
) -> tuple[list[list[float]], list[float]]:
    """The points and their values. A row with no value is left out."""
    if not path.is_file():
        raise InputError(f"There is no history file {str(path)!r}.")
    if path.stat().st_size > LARGEST_FILE:
        raise InputError(f"{path} is over {LARGEST_FILE:,} bytes; keep the best of its rows.")
    usual: str | None = "."
    if path.suffix.casefold() in (".parquet", ".pq"):
        header, lines = _parquet(path)
    else:
        header, lines, usual = _csv(path, names)
    columns = [_column(path, header, name) for name in names]
    columns.append(_value_column(path, header, columns, value_column))
    rows = []
    for number, cells in lines:
        if any(cell.strip() for cell in cells[len(header) :]):
            raise InputError(
                f"{path}, line {number}: more cells than the header has. If the numbers have "
                "decimal commas, separate the columns with semicolons."
            )
        picked = [cells[k].strip() if k < len(cells) else "" for k in columns]
        if picked[-1] and cells != header:
            rows.append((number, picked))
    if rows and not any(NUMERIC.match(cell) for cell in rows[0][1]):
        del rows[0]  # Units, under the header.
    if not rows:
        raise InputError(
            f"{path} has no row with a value in the column {header[columns[-1]]!r}. Name another "
            "with value_column, or give no history."
        )
    mark = _decimal_mark(path, [cell.translate(SIGNS) for _, row in rows for cell in row], usual)
    points, values = [], []
    for number, (*point, value) in rows:
        where = f"{path}, line {number}"
        points.append([_number(cell, mark, where) for cell in point])
        if not all(map(math.isfinite, points[-1])):
            raise InputError(f"{where}: a variable is not finite; correct or delete the line.")
        failed = value.casefold() in FAILURE_WORDS or value.startswith("#")
        values.append(math.nan if failed else _number(value, mark, where))
    return points, values


def _parquet(path: Path) -> tuple[list[str], Lines]:
    import pyarrow
    import pyarrow.parquet

    try:
        table = pyarrow.parquet.read_table(path)
    except pyarrow.ArrowException as error:
        raise InputError(f"{path} is not a Parquet file ({one_line(error)}).") from None
    header = [name for name in table.column_names if not name.startswith("__index")]
    rows = [["nan" if row[k] is None else str(row[k]) for k in header] for row in table.to_pylist()]
    return header, list(enumerate(rows, 1))


def _csv(path: Path, names: Sequence[str]) -> tuple[list[str], Lines, str | None]:
    """The header is the first line that names most variables, under any usual separator."""
    text, wanted = path.read_text("utf-8-sig", errors="replace"), set(map(fold, names))
    best: tuple[int, list[str], Lines, str | None] = 0, [], [], None
    for separator in ",;\t|":
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        try:
            lines = [(reader.line_num, cells) for cells in reader]
        except csv.Error:
            continue
        for place, (_, cells) in enumerate(lines[:MOST_TITLE_LINES]):
            matches = len(wanted.intersection(map(_label, cells))) if len(cells) > 1 else 0
            if matches > best[0]:
                best = matches, cells, lines[place + 1 :], None if separator == ";" else "."
    if not best[0]:
        raise InputError(
            f"{path} has no header line that names the variables ({', '.join(names)}) and the "
            "value. Add one, and save the file as CSV in UTF-8."
        )
    return best[1:]


def _label(heading: str) -> str:
    """A heading without its unit: "Length (mm)" is "length"."""
    return fold(re.sub(r"\s*[(\[].*[)\]]\s*$", "", heading).lstrip("# "))


def _column(path: Path, header: list[str], name: str) -> int:
    found = [k for k, heading in enumerate(header) if _label(heading) == _label(name)]
    if len(found) != 1:
        count = "more than one column" if found else "no column"
        raise InputError(f"{path} has {count} {name!r}; its columns are {header}.")
    return found[0]


def _value_column(path: Path, header: list[str], taken: list[int], name: str | None) -> int:
    others = [heading for k, heading in enumerate(header) if k not in taken and heading.strip()]
    likely = [heading for heading in others if _label(heading) in VALUE_NAMES] or others
    if name is None and len(likely) != 1:
        raise InputError(
            f"{path}: cannot tell which of the columns {header} holds the objective's value. "
            "Add one called 'value', or name it with value_column."
        )
    return header.index(likely[0] if name is None else choose("column", name, others))


def _decimal_mark(path: Path, cells: list[str], usual: str | None) -> str:
    """The decimal mark that the unambiguous numbers show."""
    shown, doubtful = {}, []
    for cell in cells:
        marks = re.findall("[.,]", cell)
        if DOUBTFUL.fullmatch(cell):
            doubtful.append(cell)
        elif marks and re.fullmatch(r"[-+\d.,eE]+", cell):
            repeated = marks.count(marks[-1]) > 1  # Then it groups thousands.
            shown[{".": ",", ",": "."}[marks[-1]] if repeated else marks[-1]] = cell
    if len(shown) > 1:
        raise InputError(f"{path} mixes decimal marks, as in {shown['.']} and {shown[',']}.")
    unclear = [cell for cell in doubtful if usual is None or usual not in cell]
    if unclear and not shown:
        raise InputError(
            f"{path}: {unclear[0]} may be a decimal or a thousand. Save the numbers with another "
            "count of decimals, or without thousands separators."
        )
    return next(iter(shown), ".")


def _number(cell: str, mark: str, where: str) -> float:
    plain = cell.translate(SIGNS).replace("," if mark == "." else ".", "").replace(mark, ".")
    try:
        return float(plain)
    except ValueError:
        raise InputError(f"{where}: {cell!r} is not a number; correct or delete it.") from None
