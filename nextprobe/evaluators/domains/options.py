"""Checks of the options that several domains have."""

import math
import os
import reprlib
from pathlib import Path
from typing import Any

from nextprobe.core.checks import number, whole_number
from nextprobe.core.errors import InputError

LONGEST_TIME = 86_400


def switch(value: Any, name: str) -> bool:
    """An option that is on or off."""
    if not isinstance(value, bool):
        raise InputError(f"{name} must be true or false, not {reprlib.repr(value)}.")
    return value


def seed_number(value: Any) -> int:
    """The option `seed`."""
    return whole_number(value, "seed", math.inf, least=0)


def seconds(value: Any) -> float:
    """The option `time_limit`."""
    return number(value, "time_limit", 0.001, LONGEST_TIME)


def path(value: Any, name: str) -> Path:
    """An option that names a file or a folder."""
    if not isinstance(value, str | os.PathLike):
        raise InputError(f"{name} must be a path, not {reprlib.repr(value)}.")
    return Path(value).expanduser()
