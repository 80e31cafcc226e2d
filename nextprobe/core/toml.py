"""Settings files as people type them, checked against pydantic models."""

import re
import tomllib
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from nextprobe.core.errors import InputError
from nextprobe.core.excerpts import tidy
from nextprobe.core.names import choose, fold

LARGEST_FILE = 1_000_000


class Table(BaseModel):
    """A table of a settings file. Its keys may be typed in any letter case."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    @classmethod
    def places(cls) -> "dict[type[Table], str]":
        """Where each table of the file stands, to tell where a misplaced key belongs."""
        return {}

    @classmethod
    def checked(cls, table: dict[str, Any], origin: str) -> Self:
        """The settings, or a refusal of their first fault; `origin` says where they came from."""
        try:
            return cls.model_validate(table)
        except ValidationError as error:
            raise InputError(f"{origin}{_first_fault(error)}") from None

    @model_validator(mode="before")
    @classmethod
    def _spell_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        table: dict[str, Any] = {}
        for typed, value in given.items():
            for other, place in cls.places().items():
                if fold(typed) not in cls.model_fields and fold(typed) in other.model_fields:
                    raise InputError(f"The key {typed!r} belongs {place}.")
            key = choose("key", typed, cls.model_fields)
            if key in table:
                raise InputError(f"The key {key!r} is given twice; keep one.")
            table[key] = value
        return table


def parse_toml(content: bytes, origin: str) -> dict[str, Any]:
    """The tables in TOML text."""
    try:
        return tomllib.loads(content.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"{origin} is not UTF-8 text; save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        # Quoted, the line shows what an editor hides, such as a no-break space.
        place, lines = re.search(r"at line (\d+)", str(error)), content.split(b"\n")
        line = tidy(repr(lines[int(place[1]) - 1].decode()))[:100] if place else ""
        shown = f" It reads {line}." if line else ""
        raise InputError(f"{origin} is not valid TOML: {error}.{shown}") from None


def read_small_file(path: Path, kind: str) -> bytes:
    """A settings file's content."""
    if not path.is_file():
        raise InputError(f"There is no file {str(path)!r}. Give the path of a {kind}.")
    if path.stat().st_size > LARGEST_FILE:
        raise InputError(f"{path} is over {LARGEST_FILE:,} bytes; is it the {kind}?")
    return path.read_bytes()


def _first_fault(error: ValidationError) -> str:
    fault = error.errors()[0]
    place = "".join(f" #{p + 1}" if isinstance(p, int) else f", {p}" for p in fault["loc"])
    if fault["type"] == "value_error":
        return f"{place}: {fault['ctx']['error']}"
    if fault["type"] == "missing":
        return f"{place}: This key is required; add it."
    if fault["type"] in ("int_type", "float_type", "bool_type") and isinstance(fault["input"], str):
        return f"{place}: {fault['msg']}, written without quotes, not {fault['input']!r:.60}."
    plainer = {
        "tuple_type": "Input should be a list in [brackets], or tables in [[double brackets]]",
        "model_type": "Input should be a table of keys",
        "too_short": "Input should list at least one",
    }
    return f"{place}: {plainer.get(fault['type'], fault['msg'])}, not {fault['input']!r:.60}."
