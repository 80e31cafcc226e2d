"""Examples for training, validation and test, whose answers stay with the evaluator."""

import hashlib
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Generic, TypeVar

from nextprobe.core.errors import InputError

SPLITS = ("train", "val", "test")
Case = TypeVar("Case")


def label(split: str, number: int, case: object) -> str:
    """An example's name. It tells nothing of its case, but changes with it, so a resume notices."""
    return f"{split}-{number}-{hashlib.sha256(repr(case).encode()).hexdigest()[:6]}"


class Examples(Generic[Case]):
    """An example has its case's name under `key`, and what is `shown` of the case. `splits` are
    the keywords of a Domain."""

    def __init__(
        self,
        key: str,
        cases: Mapping[str, Iterable[Case]],
        shown: Callable[[Case], Mapping[str, Any]] = lambda _: {},
        name: Callable[[str, int, Case], str] = label,
    ) -> None:
        self._key, self.cases = key, dict[str, Case]()
        self.splits: dict[str, Any] = {}
        for split, keyword in zip(SPLITS, ("dataset", "valset", "test_set"), strict=True):
            named = {name(split, number, case): case for number, case in enumerate(cases[split])}
            self.cases |= named
            self.splits[keyword] = [{key: k, **shown(case)} for k, case in named.items()] or None

    def case(self, example: Any) -> Case:
        """What an example stands for."""
        if not isinstance(example, Mapping) or str(example.get(self._key)) not in self.cases:
            raise InputError("The example must be from the dataset, valset or test_set.")
        return self.cases[example[self._key]]
