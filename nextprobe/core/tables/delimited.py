"""Text cut into cells, by the separator that fits it."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from nextprobe.core.errors import InputError
from nextprobe.core.tables.header import from_header
from nextprobe.core.tables.table import LARGEST_FILE, SAMPLED_ROWS, Row

SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
DECLARED = re.compile(r"sep=([^\n\"])(?=\n)")  # As Excel writes and reads it.
QUOTES = 'Put the whole cell in quotes, and write a quote inside it as "".'


def split(path: Path, text: str, names: Sequence[str]) -> tuple[list[Row], str]:
    """The header and the rows below it, and their separator."""
    if declared := DECLARED.match(text):
        separator, text = declared[1], text[declared.end() :]
    else:
        separator = _separator(path, text, names)
    header = from_header(path, _sample(text, separator), names)[0]
    lines = [""] * (header.line - 1) + text.split("\n")[header.line - 1 :]
    text = "\n".join(lines)
    try:
        rows = list(_rows(text, separator, strict=True, skipinitialspace=True))
    except csv.Error as error:
        rows = list(_rows(text, separator, quoting=csv.QUOTE_NONE))
        # Many programs write tabs with no quoting at all. Such a file has no cell within quotes.
        has_quoting = any(re.fullmatch('".*"', cell) for row in rows for cell in row.filled)
        if separator == "\t" and not has_quoting and len({len(row.cells) for row in rows}) == 1:
            return rows, separator
        raise InputError(
            f"{path}, line {error}: a quoted cell does not end where it should. {QUOTES}"
        ) from None
    # Spaces after the separators are layout only if the header has them too.
    if not names and f"{separator} " not in lines[header.line - 1]:
        with suppress(csv.Error):
            exact = list(_rows(text, separator, strict=True))
            rows = exact if len(exact) == len(rows) else rows
    for row in rows if separator == "\t" else ():
        spanned = [line.split("\t") for line in lines[row.line - 1 : row.end]]
        if sum(len(cells) >= len(header.filled) > 1 and cells[0] != "" for cells in spanned) > 1:
            raise InputError(
                f"{path}, line {row.line}: a stray quote seems to join the rows up to line "
                f"{row.end}. {QUOTES} If they are one row, take the tabs out of its cells."
            )
    return rows, separator


def is_tabular(text: str) -> bool:
    """Whether a text declares its separator, or has tabs between cells in most rows."""
    ways = _sample(text, "\t"), _sample(text, "\t", quoting=csv.QUOTE_NONE)
    splits = [[len(row.filled) > 1 for row in rows] for rows in ways]
    return bool(DECLARED.match(text)) or any(sum(s) >= max(len(s) / 2, 2) for s in splits)


def _rows(text: str, separator: str, **dialect: Any) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), LARGEST_FILE))
    reader, line = csv.reader(io.StringIO(text), delimiter=separator, **dialect), 1
    try:
        for cells in reader:
            if "".join(cells).strip():
                yield Row(line, reader.line_num, cells)
            line = reader.line_num + 1
    except csv.Error:
        raise csv.Error(line) from None


def _sample(text: str, separator: str, **dialect: Any) -> list[Row]:
    return list(islice(_rows(text, separator, skipinitialspace=True, **dialect), SAMPLED_ROWS))


def _separator(path: Path, text: str, names: Sequence[str]) -> str:
    """The one that brings out the names, or gives most rows the same number of cells."""
    if names:
        found = {s: [row.count_of(names) for row in _sample(text, s)] for s in SEPARATORS}
        return max(found, key=lambda separator: max(found[separator], default=0))
    fits = {}
    for separator in SEPARATORS:
        widths = [len(row.cells) for row in _sample(text, separator)] or [0]
        count, usual = max((count, width) for width, count in Counter(widths).items())
        if usual > 1 or widths[0] > 1:
            share = sum(width > 1 for width in widths) / len(widths)
            fits[separator] = share, count if usual > 1 else widths.count(widths[0])
    tied = [separator for separator in fits if fits[separator] == max(fits.values())]
    if path.suffix.casefold() in (".tsv", ".txt") and ("\t" in tied or not tied):
        return "\t"
    if len(tied) > 1:
        raise InputError(
            f"{path}: either {' or '.join(SEPARATORS[s] for s in tied)} could separate the "
            f"columns. Put a line such as sep={tied[1]} first."
        )
    return tied[0] if tied else ","
