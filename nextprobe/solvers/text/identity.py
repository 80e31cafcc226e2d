"""Digests of candidates and examples by their content, for the cache and for resuming."""

import functools
import hashlib
import inspect
import json
from collections.abc import Iterator, Set
from typing import Any

import numpy as np

from nextprobe.core.fingerprint import ATOMS

DEEPEST = 40


def digest(plain: object) -> str:
    """Of data that JSON can hold."""
    return hashlib.sha256(json.dumps(plain, sort_keys=True).encode()).hexdigest()[:32]


class Content:
    """An example's digest, which is the same in every process.

    Unless `is_complete`, two examples with one digest may still differ: they hold a function, a
    mask, or an object that does not say what makes it equal to another.
    """

    def __init__(self, example: object) -> None:
        self.is_complete = True
        self._seen: dict[int, tuple[object, str]] = {}
        self.digest = digest(self._describe(example, 0))

    def _describe(self, value: Any, depth: int) -> str:
        kind = type(value).__qualname__
        if isinstance(value, ATOMS):
            return f"{kind}:{value!r}"
        if id(value) not in self._seen:
            self._seen[id(value)] = value, "cycle"
            self._seen[id(value)] = value, digest([kind, self._members(value, depth + 1)])
        return self._seen[id(value)][1]

    def _members(self, value: Any, depth: int) -> Any:
        describe = functools.partial(self._describe, depth=depth)
        if inspect.isclass(value) and "<locals>" not in value.__qualname__:
            return value.__qualname__
        if depth < DEEPEST and not (inspect.isroutine(value) or inspect.isclass(value)):
            if type(value) in (list, tuple):
                return list(map(describe, value))
            if type(value) is dict:
                return sorted((describe(key), describe(item)) for key, item in value.items())
            if isinstance(value, Set):
                return sorted(map(describe, value))
            self.is_complete &= any("__eq__" in vars(kind) for kind in type(value).__mro__[:-1])
            self.is_complete &= not isinstance(value, np.ma.MaskedArray)  # No mask is digested.
            try:
                if hasattr(value, "__array__"):
                    return _array(value, describe)
                _, *state = value.__reduce_ex__(4)  # What copying it would copy.
                return [describe(list(s) if isinstance(s, Iterator) else s) for s in state]
            except Exception:  # A lock, a connection, a tensor on a device.
                pass
        self.is_complete = False
        return getattr(value, "__qualname__", "")


def _array(value: Any, describe: Any) -> list[Any]:
    array = np.asarray(value)
    cells = array.tolist() if array.dtype.hasobject else hashlib.sha256(array.tobytes()).digest()
    labels = [list(axis) for axis in getattr(value, "axes", ())]
    return [str(array.dtype), array.shape, describe(cells), describe(labels)]
