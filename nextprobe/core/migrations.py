"""How a stored format changes from one release to the next."""

from collections.abc import Callable
from typing import Generic, TypeVar

from nextprobe.core.errors import InputError

Stored = TypeVar("Stored")


class NewerFormat(InputError):
    """Something was stored by a later release, and is left as it is."""


class Migrations(Generic[Stored]):
    """A format's ordered steps. The first turns version 1 into version 2. Never change a step
    that has been released; add another."""

    def __init__(self, *steps: Callable[[Stored], Stored]) -> None:
        self._steps = steps
        self.version = len(steps) + 1

    def upgrade(self, stored: Stored, version: int, what: str) -> Stored:
        """What was stored at `version`, in the current one. `what` names it for the user."""
        if version > self.version:
            raise NewerFormat(f"{what} was written by a newer nextprobe; upgrade.")
        for step in self._steps[max(version, 1) - 1 :]:
            stored = step(stored)
        return stored
