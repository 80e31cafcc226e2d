"""Checks of the numbers that users give as options."""

import math
import numbers
from typing import Any

from nextprobe.core.errors import InputError
from nextprobe.core.reals import real


def whole_number(value: Any, name: str, most: float = math.inf) -> int:
    """A count of at least one; 100.0 and 1e3 will do."""
    if (
        isinstance(value, bool)
        or not isinstance(value, numbers.Real)
        or not 1 <= real(value, name) < 1e15
    ):
        raise InputError(f"{name} must be a whole number of at least 1, not {value!r}.")
    if float(value) % 1:
        raise InputError(f"{name} must be a whole number, not {value!r}.")
    if float(value) > most:
        raise InputError(f"{name} may be at most {most:,}, not {int(float(value)):,}.")
    return int(float(value))


def optional_number(value: Any, name: str, above: float = -math.inf) -> float | None:
    """None, or a number above a limit."""
    if value is None:
        return None
    is_real = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not is_real or not ((number := real(value, name)) > above or value == above < 0):
        limit = "" if above == -math.inf else f" above {above:g}"
        raise InputError(f"{name} must be a number{limit}, or None; not {value!r}.")
    return number
