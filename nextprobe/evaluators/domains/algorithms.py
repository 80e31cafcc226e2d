"""What the domains whose candidates are algorithms share: their files, options and runs."""

import functools
import hashlib
import numbers
import re
import reprlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import resources
from typing import Any

from nextprobe.core.checks import whole_number
from nextprobe.core.errors import InputError
from nextprobe.core.excerpts import clip
from nextprobe.core.sandbox.box import Execution, Sandbox, Session
from nextprobe.core.sandbox.process import Process, SandboxFailure

LONGEST_TEXT = 3000
LONGEST_TIME = 86_400
Verdict = tuple[float, dict[str, Any]]


class Invalid(Exception):
    """What a candidate returned breaks a rule. The message says which."""


@functools.cache
def shipped(*path: str) -> str:
    """A file under data/domains."""
    return resources.files("nextprobe.data").joinpath("domains", *path).read_text("utf-8")


def count(value: Any, name: str, most: int) -> int:
    """An option that is a whole number from 1 to `most`."""
    if (number := whole_number(value, name)) > most:
        raise InputError(f"{name} may be at most {most:,}, not {number:,}.")
    return number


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


def sandbox(time_limit: Any, **settings: Any) -> Sandbox:
    """A sandbox with the option `time_limit`."""
    is_real = isinstance(time_limit, numbers.Real) and not isinstance(time_limit, bool)
    if not (is_real and 0 < float(time_limit) <= LONGEST_TIME):
        raise InputError(
            f"time_limit must be seconds above 0 and at most {LONGEST_TIME:,}, "
            f"not {reprlib.repr(time_limit)}."
        )
    return Sandbox(time_limit=float(time_limit), **settings)


def is_number(value: Any) -> bool:
    """Whether plain data is a finite number, which True and False are not."""
    return type(value) in (int, float) and abs(value) <= sys.float_info.max


def digest(*facts: object) -> int:
    """32 bits that depend on the facts alone, on every machine."""
    return int.from_bytes(hashlib.sha256(ascii(facts).encode()).digest()[:4])


def earlier(opt_state: Any) -> list[dict[str, Any]]:
    """The side information of the best earlier evaluations, best first."""
    return [past["side_info"] for past in getattr(opt_state, "best_example_evals", ())]


@contextmanager
def session_for(box: Sandbox, candidate: Any) -> Iterator[Session]:
    """A session that has imported NumPy if the candidate may use it, so that it can be seeded."""
    if not isinstance(candidate, str):
        raise InputError(f"A candidate is a program's text, not a {type(candidate).__name__}.")
    uses_numpy = re.search(r"\b(numpy|scipy)\b", candidate)
    with box.session(["random", "struct", *["numpy.random"] * bool(uses_numpy)]) as session:
        yield session


def prepare(process: Process, domain: str, candidate: str, seed: int) -> None:
    """Seed the random generators, and load the domain's driver and the candidate. The driver only
    adapts arguments: the candidate can replace it, and nothing relies on it."""
    parts = shipped("seeding.py.txt"), shipped(domain, "driver.py.txt"), f"_seed_generators({seed})"
    process.load("\n".join(parts), "driver.py")
    process.load(candidate)


def run(
    box: Sandbox, session: Session, domain: str, candidate: str, seed: int, *arguments: Any
) -> Execution:
    """One call of a candidate through its domain's driver, in a fresh process."""
    value, error = None, ""
    with session.process() as process:
        try:
            prepare(process, domain, candidate, seed)
            value = process.call("_drive", *arguments)
        except SandboxFailure as failure:
            error = str(failure) or "It failed without a message."
    return Execution(value, error, process.output, process.seconds, box.isolation)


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
