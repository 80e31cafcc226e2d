"""Numbers from cells, with either decimal mark."""

import re
from collections.abc import Iterable
from contextlib import suppress

from nextprobe.core.errors import InputError
from nextprobe.core.tables.table import Table

NUMERIC = re.compile(r"\W*\d(?!/)")  # 1/s is a unit.
SIGNS = str.maketrans({"−": "-"} | dict.fromkeys("\xa0\u2009\u202f'\u2019", " "))
# 1.234 and 1,234 may be a decimal or a grouped thousand.
DOUBTFUL = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
GROUPED = re.compile(r"[-+]? ?\d{1,3}([ ,]\d{2,3})*[ ,]\d{3}(\.[\d ]*)?|[-+] [\d.]+|[\d-]*\.[\d ]+")


def decimal_mark(table: Table, cells: Iterable[str]) -> str:
    """The one that the unambiguous numbers show. It is empty where numbers are stored as such."""
    if not table.separator:
        return ""
    shown, unclear = {}, []
    for cell in (cell.translate(SIGNS).strip() for cell in cells):
        marks = re.findall("[.,]", cell)
        if DOUBTFUL.fullmatch(cell):
            unclear += [cell] if table.separator == ";" or "," in cell else []
        elif marks and re.fullmatch(r"[-+\d.,eE ]+", cell):
            repeated = marks.count(marks[-1]) > 1  # Then it groups thousands.
            shown[{".": ",", ",": "."}[marks[-1]] if repeated else marks[-1]] = cell
    if len(shown) > 1:
        raise InputError(f"{table.path} mixes decimal marks, as in {shown['.']} and {shown[',']}.")
    if unclear and not shown:
        raise InputError(
            f"{table.path}: {unclear[0]} may be a decimal or a thousand. Save the numbers with "
            "another count of decimals, or without thousands separators."
        )
    return next(iter(shown), ".")


def number(cell: str, mark: str, where: str) -> float:
    """`mark` is what `decimal_mark` gave, and `where` starts the message of a refusal."""
    plain = cell.translate(SIGNS).strip()
    if mark == ",":
        plain = plain.translate(str.maketrans(",.", ".,"))
    if mark and GROUPED.fullmatch(plain):
        plain = re.sub("[ ,]", "", plain)
    if "_" not in plain:
        with suppress(ValueError):
            return float(plain)
    raise InputError(f"{where}: {cell!r:.60} is not a number; correct or delete it.")
