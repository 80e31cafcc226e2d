"""Files whose cells have types, as text: workbooks, Parquet, and lists of records."""

import datetime
import json
import re
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from nextprobe.core.errors import InputError
from nextprobe.core.excerpts import one_line
from nextprobe.core.tables.header import from_header
from nextprobe.core.tables.table import LARGEST_FILE, MOST_LINES, SAMPLED_ROWS, Row, Table, within

WORKBOOKS, PARQUET = (".xlsx", ".xlsm"), (".parquet", ".pq")
MOST_CELLS = 10_000_000


def from_records(path: Path, records: list[Any]) -> Table:
    """Objects, with a column for each key."""
    if not all(isinstance(record, dict) for record in records):
        raise InputError(f"{path} must hold a list of objects, with a key for each column.")
    header = list(dict.fromkeys(key for record in records for key in record))
    within(path, len(header) * len(records), MOST_CELLS, "cells")
    rows = [Row(k, k, [_text(r.get(key)) for key in header]) for k, r in enumerate(records, 1)]
    return Table(path, header, rows, "")


def from_parquet(path: Path, null: str) -> Table:
    """`null` is the text of a missing cell. pandas saves nan as one."""
    import pyarrow
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            within(path, file.metadata.num_rows, MOST_LINES, "rows")
            within(path, file.metadata.num_rows * file.metadata.num_columns, MOST_CELLS, "cells")
            names = [name for name in file.schema_arrow.names if not name.startswith("__index")]
            rows = file.read(names).to_pylist()
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"{path} is not a Parquet file ({one_line(error)}).") from None
    return from_records(path, [{k: null if r[k] is None else r[k] for k in r} for r in rows])


def sheet_rows(path: Path, names: Sequence[str]) -> list[Row]:
    """The header and the rows below it, from the one sheet that can be meant."""
    try:
        with warnings.catch_warnings(action="ignore"):  # About styles and the like.
            sheets = {title: rows for title, rows in _sheets(path) if rows}
    except InputError:
        raise
    except Exception as error:  # A damaged workbook fails in any of several libraries.
        raise InputError(
            f"{path} cannot be read as a workbook ({one_line(error)}). Save it again as .xlsx, "
            "with no password."
        ) from None
    fits = {t: max(row.count_of(names) for row in sheets[t][:SAMPLED_ROWS]) for t in sheets}
    best = [title for title in fits if fits[title] == max(fits.values())]
    if len(best) > 1:
        raise InputError(f"{path} has the sheets {best!r:.200}. Hide or delete all but one.")
    rows = from_header(path, sheets[best[0]] if best else [], names)
    width = max(len(row.cells) for row in rows)
    within(path, width * len(rows), MOST_CELLS, "cells")
    return [row._replace(cells=row.cells + [""] * (width - len(row.cells))) for row in rows]


def _sheets(path: Path) -> Iterator[tuple[str, list[Row]]]:
    import openpyxl

    with zipfile.ZipFile(path) as archive:
        within(path, sum(f.file_size for f in archive.infolist()), LARGEST_FILE, "bytes unpacked")
        # Libraries that cannot calculate store 0 for each formula, and ask for this.
        is_stale = re.search(b'fullCalcOnLoad="(1|true)"', archive.read("xl/workbook.xml"))
    with (
        closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as values,
        closing(openpyxl.load_workbook(path, read_only=True)) as formulas,
    ):
        count = 0
        for sheet in (sheet for sheet in values.worksheets if sheet.sheet_state == "visible"):
            rows, twin = [], formulas[sheet.title]
            sheet.reset_dimensions()  # Some programs state them wrongly.
            twin.reset_dimensions()
            for line, (cells, written) in enumerate(zip(sheet.rows, twin.rows, strict=True), 1):
                within(path, line, MOST_LINES, "rows")
                within(path, count := count + len(cells), MOST_CELLS, "cells")
                for cell, source in zip(cells, written, strict=True):
                    is_unknown = cell.value is None or (is_stale and cell.value == 0)
                    if source.data_type == "f" and cell.data_type == "n" and is_unknown:
                        raise InputError(
                            f"{path}: the formula in {sheet.title}!{source.coordinate} has no "
                            "saved result. Recalculate and save it in a spreadsheet program."
                        )
                row = Row(line, line, [_shown(cell.value, cell.number_format) for cell in cells])
                rows += [row] if row.filled else []
            yield sheet.title, rows


def _shown(value: object, style: str | None) -> str:
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float) and abs(value) < 1e15 and value == int(value):
        return str(int(value)).zfill(len(style) if style and not style.strip("0") else 0)
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return str(value.date())
    return _text(value)


def _text(value: object) -> str:
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return "" if value is None else str(value)
