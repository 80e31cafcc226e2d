"""Tell a controller's name, file and text apart, and the three kinds of text."""

import hashlib
import os
import re
from enum import StrEnum
from pathlib import Path

from nextprobe.core.errors import InputError

LONGEST = 100_000
A_NAME = re.compile(r"[^=\n]{0,30}|[^=\s]*")
A_FILE = re.compile(r"[^\n#]*\S\.(toml|py|md|txt)", re.IGNORECASE)
A_PROGRAM = re.compile(r"^(def +decide *\(|decide *=)", re.MULTILINE)
A_SETTING = re.compile(r"(?:\s|#[^\n]*)*+[\w-]+ *=")


class Kind(StrEnum):
    """What a text is."""

    SETTINGS = "settings"
    PROGRAM = "program"
    INSTRUCTIONS = "instructions"


SIGNS = {
    Kind.SETTINGS: "Settings are lines of name = number",
    Kind.PROGRAM: "A program defines decide(run) at its top level",
    Kind.INSTRUCTIONS: "Instructions are prose of over 30 characters, and no settings or program",
}


def is_file(controller: object) -> bool:
    """Whether it is a path, or one line that ends as a controller's file does."""
    return isinstance(controller, os.PathLike) or (
        isinstance(controller, str) and bool(A_FILE.fullmatch(controller))
    )


def kind_of(text: str) -> Kind | None:
    """By the text alone, so that it means the same everywhere. None for a name or a file's."""
    if is_file(text):
        return None
    if A_PROGRAM.search(text):
        return Kind.PROGRAM
    if A_NAME.fullmatch(text.strip()):
        return None
    return Kind.SETTINGS if A_SETTING.match(text) else Kind.INSTRUCTIONS


def check_model(text: str, has_model: bool) -> None:
    """Instructions need a model, and no other text takes one."""
    if (kind := kind_of(text)) == Kind.INSTRUCTIONS and not has_model:
        raise InputError(
            "The controller's text reads as instructions for the agent, which needs a model. "
            f"{SIGNS[Kind.SETTINGS]}. {SIGNS[Kind.PROGRAM]}."
        )
    if kind != Kind.INSTRUCTIONS and has_model:
        raise InputError(f"A controller's {kind} cannot go with a model; drop the model.")


def read(file: str | os.PathLike[str]) -> str:
    """The text of a controller's file."""
    path = Path(file).expanduser()
    if not path.is_file():
        raise InputError(f"There is no file {str(file)!r}. Give the path of a controller's text.")
    try:
        with path.open(encoding="utf-8-sig") as stream:
            text = stream.read(LONGEST + 1)
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"{path} cannot be read as UTF-8 text: {error}.") from None
    if kind_of(text) is None:
        raise InputError(f"{path} holds no controller. {'. '.join(SIGNS.values())}.")
    return text


def describe(text: str) -> str:
    """Its kind, and a hash that tells it from other texts."""
    return f"{kind_of(text)} {hashlib.sha256(text.encode(errors='replace')).hexdigest()[:12]}"
