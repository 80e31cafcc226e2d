"""Which model to call, where, and on what terms."""

import json
import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any
from urllib.parse import urlsplit

from nextprobe.core.checks import number, whole_number
from nextprobe.core.errors import InputError
from nextprobe.core.model.messages import Usage
from nextprobe.core.names import choose
from nextprobe.core.secrets import SHORTEST_SECRET

KEY_VARIABLE, ADDRESS_VARIABLE = "OPENAI_API_KEY", "OPENAI_BASE_URL"
USUAL_ADDRESS = "https://api.openai.com/v1"
APIS = ("chat", "responses")
EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
OUR_FIELDS = ("model", "messages", "input", "tools", "stream")
MOST_RETRIES = 20


@dataclass(frozen=True)
class Model:
    """A language model behind an OpenAI-compatible endpoint.

    Parameters
    ----------
    name : As the endpoint knows it. A leading "openai/" is dropped.
    base_url : By default OPENAI_BASE_URL, or else OpenAI's.
    api_key : By default the value of the variable `api_key_env`. A local server may need none.
    api : "chat" for chat completions, or "responses".
    reasoning : The reasoning effort, from "none" to "max". By default the model's own.
    context : The most tokens that a conversation may have.
    max_output : The most tokens in one reply.
    prices : Of a million tokens: `(input, output)` or `(input, output, cached input)`.
    timeout : Seconds to wait for one reply.
    retries : How often a request is repeated after a timeout, a lost connection, 429 or 5xx.
    extra : More fields for the body of each request.
    """

    name: str
    _: KW_ONLY
    base_url: str | None = None
    api_key: str | None = field(default=None, repr=False)
    api_key_env: str = KEY_VARIABLE
    api: str = "chat"
    reasoning: str | None = None
    context: int = 100_000
    max_output: int | None = None
    temperature: float | None = None
    prices: Sequence[float] | None = None
    timeout: float = 300.0
    retries: int = 6
    extra: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name.removeprefix("openai/").strip():
            raise InputError(f"A model needs the name that its endpoint uses, not {self.name!r}.")
        object.__setattr__(self, "api", choose("api", str(self.api), APIS))
        if self.reasoning is not None:
            effort = choose("reasoning effort", str(self.reasoning), EFFORTS)
            object.__setattr__(self, "reasoning", effort)
        if self.base_url is not None:
            _check_address(self.base_url, "base_url")
        if not isinstance(self.api_key, str | None):
            raise InputError("api_key must be text.")
        name = str(self.api_key_env)
        if not name.isidentifier() or name != name.upper():  # It may be a key: never show it.
            raise InputError("api_key_env must be a variable's name in capitals, not the key.")
        object.__setattr__(self, "context", whole_number(self.context, "context", least=256))
        whole_number(self.retries, "retries", MOST_RETRIES, least=0)
        number(self.timeout, "timeout", 0.001)
        if self.max_output is not None:
            most = whole_number(self.max_output, "max_output", self.context - 1)
            object.__setattr__(self, "max_output", most)
        if self.temperature is not None:
            number(self.temperature, "temperature", 0)
        if self.prices is not None:
            _check_prices(self.prices)
        _check_extra(self.extra)

    @property
    def id(self) -> str:
        """The name as it is sent."""
        return self.name.strip().removeprefix("openai/")

    def address(self) -> str:
        """The endpoint's base URL."""
        address = self.base_url or os.environ.get(ADDRESS_VARIABLE) or USUAL_ADDRESS
        _check_address(address, ADDRESS_VARIABLE)
        return address

    def key(self) -> str:
        """The key; empty for an endpoint of the user's own that is given none."""
        key = (self.api_key or os.environ.get(self.api_key_env, "")).strip()
        if not key and (self.address() == USUAL_ADDRESS or self.api_key_env != KEY_VARIABLE):
            raise InputError(
                f"There is no key for the model {self.id!r}: set {self.api_key_env}. For a "
                f"server that needs none, set {ADDRESS_VARIABLE} or base_url."
            )
        if not (key.isascii() and key.isprintable()):
            raise InputError("The model's key holds a character that no key has; copy it again.")
        return key

    def mask(self, text: str) -> str:
        """The text without the key. A very short key is a placeholder, and may be any word."""
        key = self.key()
        return text.replace(key, "***") if len(key) >= SHORTEST_SECRET else text

    def price(self, usage: Usage) -> Usage:
        """The usage with its cost, which is NaN without prices."""
        if self.prices is None:
            return replace(usage, cost=math.nan)
        fresh, output, cached = (*self.prices, self.prices[0])[:3]
        amount = fresh * (usage.input_tokens - usage.cached_tokens) + cached * usage.cached_tokens
        return replace(usage, cost=(amount + output * usage.output_tokens) / 1e6)


def unwrapped(given: object) -> object:
    """The Model that a name stands for, or that a function from make_litellm_lm calls. Anything
    else stays as it is."""
    inner = Model(given) if isinstance(given, str) else getattr(given, "model", None)
    return inner if isinstance(inner, Model) else given


def find_model(given: object) -> Model:
    """The model that a user means."""
    if not isinstance(model := unwrapped(given), Model):
        raise InputError(f"model must be a name or a nextprobe.Model, not {type(model).__name__}.")
    return model


def _check_address(address: object, origin: str) -> None:
    try:
        parts = urlsplit(str(address))
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or not str(address).isprintable():
        raise InputError(f"{origin} must be a web address, such as http://127.0.0.1:8080/v1.")
    if "@" in parts.netloc or parts.query:
        raise InputError(f"{origin} is stored and shown, so it may hold no password or query.")


def _check_prices(prices: object) -> None:
    if not isinstance(prices, tuple | list) or len(prices) not in (2, 3):
        raise InputError(
            "prices must be (input, output) or (input, output, cached input), each for a million "
            f"tokens; not {prices!r}."
        )
    for price in prices:
        number(price, "A price", 0)


def _check_extra(extra: Any) -> None:
    try:
        json.dumps({**extra}, allow_nan=False)
    except (TypeError, ValueError):
        raise InputError("extra must be a dict of fields that JSON can hold.") from None
    for name in OUR_FIELDS:
        if name in extra:
            raise InputError(f"extra may not set {name!r}, which nextprobe fills in.")
