"""Names as people type them, and errors as they may be shown."""

import re
from collections.abc import Iterable

from nextprobe.core.errors import InputError, unknown
from nextprobe.core.secrets import Secrets, doubtful_secrets

LONGEST_ERROR = 500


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
    text = Secrets(*doubtful_secrets()).redact(text)
    return " ".join(text.split())[:LONGEST_ERROR]


def clip(text: str, most: int) -> str:
    """A long text without its middle: errors show at the end, and their cause at the start."""
    if len(text) <= most:
        return text
    kept = max(most - 40, 0) // 2
    head, tail = text[:kept], text[len(text) - kept :]
    return f"{head}[... {len(text) - 2 * kept:,} characters cut ...]{tail}"
