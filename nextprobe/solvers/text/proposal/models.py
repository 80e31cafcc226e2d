"""The proposer's model: a name, a Model, or any function from prompt to reply."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from nextprobe.core.errors import InputError
from nextprobe.core.model.messages import Message, Picture, Reply, Usage
from nextprobe.core.model.settings import USUAL_ADDRESS, Model
from nextprobe.solvers.text.evaluation.workers import Workers
from nextprobe.solvers.text.interface import Prompt

# LiteLLM's names for the fields of a Model, and for those that go into each request as they are.
FIELDS = {
    "api_base": "base_url",
    "base_url": "base_url",
    "api_key": "api_key",
    "max_completion_tokens": "max_output",
    "max_tokens": "max_output",
    "num_retries": "retries",
    "reasoning_effort": "reasoning",
    "temperature": "temperature",
    "timeout": "timeout",
}
EXTRA = ("top_p", "seed", "stop", "frequency_penalty", "presence_penalty")


def make_litellm_lm(model_name: str, **kwargs: Any) -> "Endpoint":
    """A function from prompt to reply, for a model behind an OpenAI-compatible endpoint."""
    return Endpoint(_with_options(Model(model_name), kwargs))


class Endpoint:
    """A Model as a function. `total_cost` is what its calls have cost."""

    def __init__(self, model: Model) -> None:
        from nextprobe.core.model.client import Client

        if "/" in model.id and model.address() == USUAL_ADDRESS:
            raise InputError(
                f"{model.id!r} is not one of OpenAI's models. Set OPENAI_BASE_URL to its "
                "provider's OpenAI-compatible address, and use the name that it has there."
            )
        self.model, self.client = model, Client(model)

    @property
    def total_cost(self) -> float:
        """NaN if the model has no prices."""
        return self.client.meter.spent.cost

    def __call__(self, prompt: Prompt) -> str:
        from nextprobe.core.image import picture_at

        turns: list[Message | Reply] = []
        for turn in [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt:
            given = turn["content"]
            pieces: Any = [{"text": given}] if isinstance(given, str) else given
            text = "\n".join(piece["text"] for piece in pieces if "text" in piece)
            shown = [picture_at(p["image_url"]["url"]) for p in pieces if "image_url" in p]
            role: Any = turn["role"]
            turns.append(Reply(text) if role == "assistant" else Message(role, text, "", (*shown,)))
        return self.client.complete(turns).text


class Writer:
    """Any of the three, called in one way. Threads may share it."""

    def __init__(
        self, given: object, option: str, options: Mapping[str, Any] | None, workers: Workers
    ) -> None:
        self._workers, self._option = workers, option
        self._owns = isinstance(given, str | Model)
        if isinstance(given, str | Model):
            model = Model(given) if isinstance(given, str) else given
            given = Endpoint(_with_options(model, options or {}))
        elif not callable(given):
            raise InputError(
                f"{option} must be a model's name, a nextprobe.Model, or a function from prompt "
                f"to reply; not {given!r}."
            )
        elif options:
            raise InputError(f"reflection_lm_kwargs cannot reach a function given as {option}.")
        self._function: Any = given
        self.model = given.model if isinstance(given, Endpoint) else None
        self._counted = self._function_cost()

    def require_prices(self, cap: str) -> None:
        """Refuse a cap on cost that could not be kept."""
        if not (self.model.prices if self.model else hasattr(self._function, "total_cost")):
            raise InputError(
                f"{cap} needs prices. Give {self._option}=nextprobe.Model(NAME, prices=(input, "
                "output)), each for a million tokens, or a function with a total_cost."
            )

    def ask(self, text: str, pictures: Sequence[Picture] = ()) -> tuple[Prompt, Reply]:
        """The prompt in the form that a function gets it, and the reply."""
        shown = [{"type": "image_url", "image_url": {"url": picture.url}} for picture in pictures]
        content = [{"type": "text", "text": text}, *shown]
        prompt: Prompt = [{"role": "user", "content": content}] if pictures else text
        if self.model:
            return prompt, self._function.client.complete([Message("user", text, "", (*pictures,))])
        said = self._workers.call(partial(self._function, prompt))
        if not isinstance(said, str | None):
            raise TypeError(f"{self._option} must return text, not {type(said).__name__}")
        before, self._counted = self._counted, self._function_cost()
        return prompt, Reply(said or "", usage=Usage(1, cost=self._counted - before))

    def close(self) -> None:
        """Close the connections that were opened for this run."""
        if self._owns:
            self._function.client.close()

    def _function_cost(self) -> float:
        return float(getattr(self._function, "total_cost", "nan"))


def _with_options(model: Model, options: Mapping[str, Any]) -> Model:
    for name in options.keys() - FIELDS.keys() - set(EXTRA):
        raise InputError(
            f"nextprobe does not support the model option {name!r}. Give a nextprobe.Model, whose "
            "`extra` goes into each request as it is."
        )
    fields = {FIELDS[name]: value for name, value in options.items() if name in FIELDS}
    extra = {name: value for name, value in options.items() if name in EXTRA}
    return replace(model, extra={**model.extra, **extra}, **fields)
