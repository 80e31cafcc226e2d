"""The keys of a sweep file that concern text: its [[domains]], and those of its arms."""

from typing import Annotated, Any, Self

from pydantic import Field, field_validator, model_validator

from nextprobe.core.errors import InputError
from nextprobe.core.names import choose, fold
from nextprobe.core.toml import Table
from nextprobe.solvers.agent.keys import AgentKeys
from nextprobe.solvers.text.backends import BACKENDS, CONSTANTS

# Of the keys that an arm with a model may have, these mean something to the numeric agent alone.
NUMERIC_KEYS = ("prompt", "tools", "fallback", "max_calls", "max_bad_turns")

Switch = Annotated[bool, Field(strict=True)]


class TextKeys(Table):
    """How an arm searches a text."""

    backend: str | None = None
    side_information: Switch | None = None
    multi_task: Switch | None = None
    merge: Switch | None = None
    refiner: Switch | None = None
    racing: Switch | None = None
    tune_constants: Switch | None = None

    @field_validator("backend")
    @classmethod
    def _known_backend(cls, backend: str | None) -> str | None:
        if (name := backend and choose("backend", backend, BACKENDS)) == CONSTANTS:
            raise InputError(f'It takes no model; write solver = "{CONSTANTS}" and no other key.')
        return name


class DomainModel(AgentKeys):
    """The model that a domain's evaluator calls: a name, or a table with `model` and its keys."""

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, given: Any) -> Any:
        return {"model": given} if isinstance(given, str) else given

    @model_validator(mode="after")
    def _only_a_model(self) -> Self:
        if self.model is None:
            raise InputError('Name the model, as in model = { model = "gpt-4.1-mini" }.')
        if extra := [key for key in (*NUMERIC_KEYS, "max_cost") if key in self.given()]:
            raise InputError(f"The key {extra[0]!r} is not for a domain's model; drop it.")
        return self


def complete_domain(given: Any) -> Any:
    """`name` and `domain` stand for each other, and a bare string for both."""
    if isinstance(given, str):
        given = {"name": given}
    if not isinstance(given, dict):
        return given
    keys = {fold(key): value for key, value in given.items()}
    either = keys.get("name", keys.get("domain"))
    return given | {key: either for key in ("name", "domain") if key not in keys and either}
