"""Examples from a file: JSON or YAML values, a table's rows, or lines of text."""

import os
import re
from pathlib import Path
from typing import Any

from nextprobe.core.errors import InputError
from nextprobe.core.tables import delimited, read_table, typed, values
from nextprobe.core.tables.table import read_text

# Unlike "[draft] ..." and "{name}, ...", such a start is meant as JSON even if it does not parse.
JSON_START = re.compile(r'\s*(\[\s*)*\{\s*["\']|\s*\[\s*["\n]|\s*\[[-\d.,\s\[\]]*\],?\n')


def read_examples(path: str | os.PathLike[str], *, has_columns: bool = False) -> list[Any]:
    """JSON values as they are. A table's rows become dicts by heading, and cells stay text.
    With `has_columns`, a line of a .txt file is a row, and never a whole example."""
    path = Path(path).expanduser()
    if not (examples := _read(path, path.suffix.casefold(), has_columns)):
        raise InputError(f"{path} holds no examples; add some.")
    return examples


def _read(path: Path, suffix: str, has_columns: bool) -> list[Any]:
    if suffix in typed.WORKBOOKS + typed.PARQUET:
        return read_table(path).records()
    start = (text := read_text(path)).lstrip()
    if start.startswith("```"):
        raise InputError(f"{path} starts with a Markdown fence; delete the lines with ```.")
    if suffix in values.SUFFIXES or (suffix not in (".csv", ".tsv") and start[:1] in ("{", "[")):
        try:
            return values.parse(path, text)
        except InputError:
            if suffix != ".txt" or JSON_START.match(start[:1000]):
                raise
    if suffix == ".txt" and not (has_columns or delimited.is_tabular(text)):
        return [line.rstrip() for line in text.split("\n") if line.strip()]
    return read_table(path).records()
