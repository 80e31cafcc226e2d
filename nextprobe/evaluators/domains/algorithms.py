"""Running the candidates of the domains in which they are algorithms."""

import hashlib
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from nextprobe.core.errors import InputError
from nextprobe.core.excerpts import clip
from nextprobe.core.sandbox.box import Execution, Sandbox, Session
from nextprobe.core.sandbox.process import Process
from nextprobe.evaluators.domains import Domain, options, shipped

LONGEST_TEXT = 3000


class Driver:
    """Calls a domain's candidates in a sandbox, through its driver.py. That file only adapts
    arguments: a candidate can replace it, and nothing relies on it."""

    def __init__(self, name: str, time_limit: Any, hidden: Sequence[str] = ()) -> None:
        self._name, self.box = name, Sandbox(time_limit=options.seconds(time_limit), hidden=hidden)

    def domain(self, words: dict[str, Any], **fields: Any) -> Domain:
        """The domain with its shipped seed and texts, in which `words` are filled in."""
        words = words | {"limit": self.box.time_limit}
        return Domain(
            seed_candidate=shipped(self._name, "seed.py.txt"),
            objective=shipped(self._name, "objective.md").format(**words),
            background=shipped(self._name, "background.md").format(**words),
            isolation=self.box.isolation,
            **fields,
        )

    @contextmanager
    def session(self, candidate: Any) -> Iterator[Session]:
        """One that has imported NumPy if the candidate may use it, so that it can be seeded."""
        if not isinstance(candidate, str):
            raise InputError(f"A candidate is a program's text, not a {type(candidate).__name__}.")
        numpy = ["numpy.random"] if re.search(r"\b(numpy|scipy)\b", candidate) else []
        with self.box.session(["random", "struct", *numpy]) as session:
            yield session

    def load(self, process: Process, candidate: str, seed: int) -> Process:
        """Seed the random generators, and load the driver and the candidate."""
        parts = shipped("seeding.py.txt"), shipped(self._name, "driver.py.txt")
        process.load("\n".join([*parts, f"_seed_generators({seed})"]), "driver.py")
        return process.load(candidate)

    def run(self, session: Session, candidate: str, seed: int, *arguments: Any) -> Execution:
        """One call of a candidate, in a fresh process."""
        return session.attempt(lambda p: self.load(p, candidate, seed).call("_drive", *arguments))


def is_number(value: Any) -> bool:
    """Whether plain data is a finite number, which True and False are not."""
    return type(value) in (int, float) and abs(value) <= sys.float_info.max


def digest(*facts: object) -> int:
    """32 bits that depend on the facts alone, on every machine."""
    return int.from_bytes(hashlib.sha256(ascii(facts).encode()).digest()[:4])


def earlier(opt_state: Any) -> list[dict[str, Any]]:
    """The side information of the best earlier evaluations, best first."""
    return [past["side_info"] for past in getattr(opt_state, "best_example_evals", ())]


def side_info(execution: Execution, error: str = "", **facts: Any) -> dict[str, Any]:
    """A domain's facts, between the cause of a failure and how the program ran."""
    error, output = execution.error or error, execution.output
    return {
        **({"error": clip(error, LONGEST_TEXT)} if error else {}),
        **facts,
        **({"output": clip(output, LONGEST_TEXT)} if output else {}),
        "seconds": round(execution.seconds, 3),
        "isolation": execution.isolation,
    }
