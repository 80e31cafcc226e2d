"""Names as people type them, and errors as they may be shown."""

import os
import re
from collections.abc import Iterable

from nextprobe.core.errors import InputError, unknown

LONGEST_ERROR = 500
SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASSWORD|AUTH_STRING", re.IGNORECASE)
SHORTEST_SECRET = 8


def fold(name: str) -> str:
    """The form in which names are compared: letter case, hyphens and spaces make no difference."""
    return re.sub(r"[-\s]", "_", name.strip().casefold())


def choose(kind: str, name: str, valid: Iterable[str]) -> str:
    """The valid name that `name` spells, or a refusal that offers the nearest."""
    names = list(valid)
    if name in names:
        return name
    matches = [choice for choice in names if fold(choice) == fold(name)]
    if len(matches) > 1:
        raise InputError(
            f"The {kind} {name!r} could be {' or '.join(map(repr, matches))}; pick one."
        )
    if not matches:
        raise unknown(kind, name, names)
    return matches[0]


def one_line(error: BaseException) -> str:
    """An exception as one short line, without the environment's keys or a URL's password."""
    return tidy(f"{type(error).__name__}: {error}")


def tidy(text: str) -> str:
    """The same for text from elsewhere."""
    for name, value in os.environ.items():
        if SECRET_NAME.search(name) and len(value) >= SHORTEST_SECRET:
            text = text.replace(value, "***")
    text = re.sub(r"://[^/\s]+@", "://***@", text)
    return " ".join(text.split())[:LONGEST_ERROR].encode(errors="replace").decode()
