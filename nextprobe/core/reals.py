"""The one way in which a user's value becomes a float.

`float` and NumPy read too much: a masked value as what lies under its mask, "1_0" as 10, a duration
as its ticks, a complex number as its real part. Here a missing value is NaN, and the rest of those
are refused.
"""

import math
import reprlib
import sys
from collections.abc import Mapping, Set
from typing import Any

import numpy as np

from nextprobe.core.errors import InputError
from nextprobe.core.types import Array

PLAIN = {float, int, np.float64}
TEXT = (str, bytes, bytearray, memoryview)


class _Refused(TypeError):
    """Its message is the remedy."""


def real(value: Any, what: str, *, truth: bool = False) -> float:
    """One real number, bare or alone in a container. With `truth`, True and False are 1 and 0."""
    if isinstance(value, float):
        return float(value)
    try:
        return _real(value, truth)
    except (TypeError, ValueError, IndexError, RecursionError) as error:
        remedy = error if isinstance(error, _Refused) else ""
        shown = reprlib.repr(value)
        raise InputError(f"{what} must be one real number, not {shown}.{remedy}") from None


def reals(values: Any, what: str) -> Array:
    """Numbers in any regular shape, as a new array."""
    try:
        return np.array(_reals(values), dtype=float)
    except (TypeError, ValueError, OverflowError, RecursionError) as error:
        remedy = error if isinstance(error, _Refused) else ""
        raise InputError(
            f"{what} must be real numbers, such as [1.0, 2.5], not {reprlib.repr(values)}.{remedy}"
        ) from None


def members(values: Any) -> list[Any]:
    """The values of a sequence. Anything else is one value, so a dict is never read as its keys,
    nor a table as the names of its columns."""
    if isinstance(values, (Mapping, Set, *TEXT)) or not np.iterable(values):
        return [values]
    return list(np.asarray(values) if hasattr(type(values), "columns") else values)


def _real(value: Any, truth: bool) -> float:
    if isinstance(value, bool | np.bool_) and not truth:
        raise _Refused(" If you mean 1 and 0, convert it with float().")
    if isinstance(value, TEXT):
        raise _Refused(" If the text holds a number, convert it with float().")
    if isinstance(value, complex | np.complexfloating):
        raise _Refused(" Take its real part, or its absolute value.")
    if isinstance(value, np.timedelta64 | np.datetime64):
        if np.isnat(value):
            return math.nan
        raise _Refused(" Convert it to seconds.")
    if value is None:
        raise _Refused(" Is a return statement missing? Give NaN for a failed evaluation.")
    if _is_missing(value):
        return math.nan
    if _has_unit(value):
        try:
            return float(value)  # Libraries of units allow this only for a pure number.
        except TypeError:
            raise _Refused(" Convert it to one unit, and give the bare number.") from None
    if not isinstance(value, np.generic) and _is_container(value):
        return _real(_only(value), truth)
    try:
        return float(value)
    except OverflowError:
        return math.inf if value > 0 else -math.inf


def _only(container: Any) -> Any:
    """The one member of a container."""
    is_list = isinstance(container, list | tuple)
    shape = (len(container),) if is_list else tuple(container.shape)
    if (size := math.prod(shape)) != 1:
        raise _Refused(
            f" It has {size} numbers (shape {shape})."
            + " Combine them, for example as a sum of squares." * (size > 1)
        )
    if is_list:
        return container[0]
    if hasattr(container, "item") and not hasattr(getattr(container, "dtype", None), "kind"):
        return container.item()  # A tensor may be on a GPU or have a gradient, which NumPy refuses.
    return _array(container)[(0,) * len(shape)]


def _reals(values: Any) -> Any:
    if type(values) is np.ndarray and values.dtype.kind in "fiu":
        return values
    if isinstance(values, list | tuple):
        return values if PLAIN.issuperset(map(type, values)) else list(map(_reals, values))
    if isinstance(values, (np.generic, *TEXT)) or not np.iterable(values):
        return _real(values, False)
    if _has_unit(values):
        return list(map(_reals, values))
    array = _array(values)
    if array.dtype.kind in "fiu" and not np.ma.is_masked(array):
        return np.asarray(array)
    return list(map(_reals, array)) if array.ndim else _real(values, False)


def _array(values: Any) -> Any:
    """With its mask, but without the indexing of a matrix."""
    return values if isinstance(values, np.ma.MaskedArray) else np.asarray(values)


def _is_container(value: Any) -> bool:
    return isinstance(value, list | tuple) or hasattr(value, "shape")


def _is_missing(value: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return value is np.ma.masked or (
        pandas is not None and (value is pandas.NA or value is pandas.NaT)
    )


def _has_unit(value: Any) -> bool:
    return hasattr(type(value), "units") or hasattr(type(value), "unit")
