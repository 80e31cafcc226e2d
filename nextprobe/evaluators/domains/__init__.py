"""The paper's domains. Each module has a function `make`, from its options to a Domain."""

import functools
import hashlib
import importlib
import inspect
import json
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from types import ModuleType
from typing import Any

from nextprobe.core.errors import InputError
from nextprobe.core.fingerprint import fingerprint
from nextprobe.core.model.settings import Model
from nextprobe.core.text import choose

NAMES = (
    *("circle_packing", "blackbox", "cloudcast", "cant_be_late", "prompt", "arc_agi"),
    *("agent_skills", "svg", "cad", "kernels", "controller"),
)
# It runs a solver, which no evaluator may import, and so lives a layer above.
ELSEWHERE = {"controller": "nextprobe.tasks.controller_domain"}


@dataclass(frozen=True, kw_only=True)
class Domain:
    """A ready task: `nextprobe.optimize_anything(**domain.arguments, config=...)`.

    `budget` is a sensible number of evaluations, and `suffix` that of a candidate's file.
    `isolation` is what confines candidates' code, or "" if there is none to run. If it is `noisy`,
    winners are measured again. `version` changes whenever scores do.
    """

    seed_candidate: str | None
    evaluator: Callable[..., Any]
    objective: str
    background: str
    budget: int
    suffix: str = ".py"
    batch_evaluator: Callable[..., Any] | None = None
    dataset: list[Any] | None = None
    valset: list[Any] | None = None
    test_set: list[Any] | None = None
    isolation: str = ""
    noisy: bool = False
    version: int = 1
    name: str = ""

    @property
    def arguments(self) -> dict[str, Any]:
        """The keywords of `optimize_anything`, all but `config`."""
        names = "seed_candidate", "evaluator", "batch_evaluator", "dataset", "valset", "test_set"
        return {name: getattr(self, name) for name in (*names, "objective", "background")}


def domain(name: str, /, **options: Any) -> Domain:
    """One of the paper's domains, with its seed, evaluator and examples; see docs/domains.md."""
    name = choose("domain", str(name), NAMES)
    return build(name, maker(name), options)


def build(name: str, make: Callable[..., Domain], options: Mapping[str, Any]) -> Domain:
    """Call a domain's `make`. Its evaluators then declare their identity and their noise."""
    signature = inspect.signature(make)
    if "model" in options and "model" not in signature.parameters:
        raise InputError(f"The domain {name} calls no model; drop the option model.")
    given = {choose(f"option of {name}:", k, signature.parameters): v for k, v in options.items()}
    try:
        bound = signature.bind(**given)
    except TypeError as error:
        raise InputError(f"The domain {name} is {error}.") from None
    bound.apply_defaults()
    if not isinstance(made := make(**given), Domain):
        raise InputError(f"{name} must return a nextprobe.Domain, not {type(made).__name__}.")
    text = json.dumps(bound.arguments, default=_identity, sort_keys=True)
    identity = f"{name}-{made.version}-{hashlib.sha256(text.encode()).hexdigest()[:12]}"

    def declared(function: Callable[..., Any]) -> Callable[..., Any]:
        wrapped = functools.partial(function)
        vars(wrapped).update(evaluator_id=identity, noisy=made.noisy)
        return wrapped

    batch = made.batch_evaluator and declared(made.batch_evaluator)
    return replace(made, name=name, evaluator=declared(made.evaluator), batch_evaluator=batch)


def maker(name: str) -> Callable[..., Domain]:
    """A domain's function `make`."""
    make: Callable[..., Domain] = _module(name).make
    return make


def calls_model(name: str, options: Mapping[str, Any]) -> bool:
    """Whether a domain takes the option `model` along with these. Its module may say so itself."""
    if own := getattr(_module(name), "calls_model", None):
        return bool(own(options))
    return "model" in inspect.signature(maker(name)).parameters


def _module(name: str) -> ModuleType:
    return importlib.import_module(ELSEWHERE.get(name, f"{__name__}.{name}"))


def _identity(option: object) -> Any:
    """Of an option that JSON cannot hold. A model's address and key do not count."""
    if isinstance(model := getattr(option, "model", option), Model):
        return [model.id, model.reasoning, model.temperature, model.max_output]
    if isinstance(option, os.PathLike | range):
        return str(option)
    return fingerprint(option) if callable(option) else type(option).__qualname__
