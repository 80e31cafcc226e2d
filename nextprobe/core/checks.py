"""Checks of the numbers that users give as options."""

import math
import numbers
import reprlib
from contextlib import suppress
from typing import Any

from nextprobe.core.errors import InputError


def whole_number(value: Any, name: str, most: float = 10**15 - 1, least: int = 1) -> int:
    """A count; 100.0 and 1e3 will do."""
    if not _float(value) >= least or _float(value) == math.inf or value % 1:
        shown = reprlib.repr(value)
        raise InputError(f"{name} must be a whole number of at least {least}, not {shown}.")
    if value > most:
        raise InputError(f"{name} may be at most {most:,}, not {int(value):,}.")
    return int(value)


def number(value: Any, name: str, least: float, most: float = 1e12) -> float:
    """A number within limits."""
    if not least <= _float(value) <= most:
        span = f"from {least:g} " + ("up" if most == 1e12 else f"to {most:,.0f}")
        raise InputError(f"{name} must be a number {span}, not {reprlib.repr(value)}.")
    return float(value)


def optional_number(value: Any, name: str, above: float = -math.inf) -> float | None:
    """None, or a number above a limit."""
    if value is None:
        return None
    if not (_float(value) > above or _float(value) == above < 0):
        limit = "" if above == -math.inf else f" above {above:g}"
        raise InputError(f"{name} must be a number{limit}, or None; not {value!r}.")
    return _float(value)


def _float(value: Any) -> float:
    """NaN for what is no number. NumPy counts its durations among the integers."""
    is_duration = getattr(getattr(value, "dtype", None), "kind", None) == "m"
    if isinstance(value, bool) or is_duration or not isinstance(value, numbers.Real):
        return math.nan
    with suppress(OverflowError):
        return float(value)
    return -math.inf if value < 0 else math.inf
