"""Checks of the options that several domains have."""

import numbers
import os
import reprlib
from pathlib import Path
from typing import Any

from nextprobe.core.errors import InputError

LONGEST_TIME = 86_400


def switch(value: Any, name: str) -> bool:
    """An option that is on or off."""
    if not isinstance(value, bool):
        raise InputError(f"{name} must be true or false, not {reprlib.repr(value)}.")
    return value


def seed_number(value: Any) -> int:
    """The option `seed`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < 0:
        raise InputError(f"seed must be a whole number of at least 0, not {reprlib.repr(value)}.")
    return int(value)


def seconds(value: Any) -> float:
    """The option `time_limit`."""
    is_real = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not (is_real and 0 < value <= LONGEST_TIME):
        raise InputError(
            f"time_limit must be seconds above 0 and at most {LONGEST_TIME:,}, "
            f"not {reprlib.repr(value)}."
        )
    return float(value)


def path(value: Any, name: str) -> Path:
    """An option that names a file or a folder."""
    if not isinstance(value, str | os.PathLike):
        raise InputError(f"{name} must be a path, not {reprlib.repr(value)}.")
    return Path(value).expanduser()
