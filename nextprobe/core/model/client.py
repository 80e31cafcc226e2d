"""Calling a model: the caps, the request, and what became of it.

The openai package alone retries. It backs off, and honours a Retry-After of up to two minutes.
"""

import json
import math
import re
import threading
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

import openai

from nextprobe.core.errors import InputError
from nextprobe.core.model import chat, responses
from nextprobe.core.model.errors import (
    LimitReached,
    ModelError,
    Outage,
    Overflow,
    Refused,
    Unreachable,
)
from nextprobe.core.model.messages import Message, Reply, ToolSpec, Usage, guess_tokens
from nextprobe.core.model.settings import ADDRESS_VARIABLE, Model
from nextprobe.core.text import tidy

CONNECT_SECONDS = 10.0
LONGEST_QUOTE = 240
# Providers agree on no code for it.
OVERFLOW = re.compile(
    r"context[ _](length|size|window|limit)|(prompt|input) (is )?too long|input token count"
    r"|reduce the length|range of input length|maximum (prompt|model) length",
    re.IGNORECASE,
)


class Client:
    """Threads may share it. `spent` is what earlier sittings took, and counts against the caps."""

    def __init__(
        self,
        model: Model,
        max_calls: int | None = None,
        max_cost: float | None = None,
        spent: Usage | None = None,
    ) -> None:
        if max_cost is not None and model.prices is None:
            raise InputError("max_cost needs the model's prices, as in prices=(0.25, 2.0).")
        self.model, self._max_calls, self._max_cost = model, max_calls, max_cost
        self.spent, self._under_way = Usage(), 0
        self._lock = threading.Lock()
        self.count(spent or Usage())
        self._api = openai.OpenAI(
            api_key=model.key() or "none",
            base_url=model.address(),
            timeout=openai.Timeout(model.timeout, connect=min(model.timeout, CONNECT_SECONDS)),
            max_retries=int(model.retries),
        )

    def complete(
        self, conversation: Sequence[Message | Reply], tools: Sequence[ToolSpec] = ()
    ) -> Reply:
        """The model's next turn, or a ModelError."""
        with self._lock:
            self._check_caps()
            self._under_way += 1
        try:
            reply = self._exchange(conversation, tools)
            self.count(reply.usage)
        finally:
            with self._lock:
                self._under_way -= 1
        return reply

    def count(self, usage: Usage) -> None:
        """Add to what is spent. Calls that had no prices are priced at the present ones."""
        priced = self.model.price(usage) if math.isnan(usage.cost) else usage
        with self._lock:
            self.spent = Usage.total([self.spent, priced])

    def close(self) -> None:
        """Close the connections."""
        self._api.close()

    def _check_caps(self) -> None:
        calls, cost = self._max_calls, self._max_cost
        if calls is not None and self.spent.model_calls + self._under_way >= calls:
            raise LimitReached(f"the limit of {calls} model calls was reached")
        if cost is not None and self.spent.cost >= cost:
            raise LimitReached(f"the cost limit of {cost:g} was reached")

    def _exchange(
        self, conversation: Sequence[Message | Reply], tools: Sequence[ToolSpec]
    ) -> Reply:
        model, began = self.model, time.time()
        form = responses if model.api == "responses" else chat
        turns = [_returnable(m, model) if isinstance(m, Reply) else m for m in conversation]
        fields = {"model": model.id, **form.request(model, turns, tools)}
        fields |= {"temperature": model.temperature, **model.extra}
        request = _clean({name: value for name, value in fields.items() if value is not None})
        try:
            # As text, because providers depart from the package's types.
            text = self._api.post(form.PATH, body=request, cast_to=str)
        except openai.APIError as error:
            raise self._failure(error) from None  # Its text may hold the key.
        try:
            body = _clean(json.loads(model.mask(text)))
            if body.get("error"):
                raise ValueError
            reply: Reply = form.reply(body)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            kind = Overflow if OVERFLOW.search(text) else Unreachable
            raise kind(f"{self._host} sent no model's reply ({self._quote(text)})") from None
        usage = reply.usage
        if not usage.input_tokens:  # Not reported, and a cap on the cost must still hold.
            usage = Usage(1, guess_tokens(json.dumps(request)), 0, guess_tokens(text))
        usage = model.price(usage)
        return replace(reply, usage=usage, model=model.id, began=began, ended=time.time())

    def _failure(self, error: openai.APIError) -> ModelError:
        model, host = self.model, self._host
        if isinstance(error, openai.APITimeoutError):
            return Outage(f"{host} did not answer within the timeout of {model.timeout:g} s")
        if not isinstance(error, openai.APIStatusError):
            return Unreachable(
                f"{host} cannot be reached ({self._quote(error.__cause__ or error)})"
            )
        status, body = error.status_code, error.body
        said = body.get("message", body) if isinstance(body, dict) else body
        answer = f"HTTP {status}: {self._quote(said)}"
        if status in (401, 403):
            source = "api_key" if model.api_key else model.api_key_env
            return Refused(f"{host} refused the key ({answer}); check {source}")
        if status == 413 or (status != 429 and OVERFLOW.search(str(body))):
            return Overflow(f"the conversation does not fit the model's context ({answer})")
        if error.code == "insufficient_quota":
            return Refused(f"{host} has no credit for the key ({answer})")
        if status in (408, 409, 429) or status >= 500:
            return Outage(f"{host} is not serving ({answer})")
        return Refused(
            f"{host} refused the request for {model.id!r} ({answer}); check the model's name and "
            f"settings, and base_url or {ADDRESS_VARIABLE}"
        )

    @property
    def _host(self) -> str:
        return urlsplit(self.model.address()).netloc

    def _quote(self, said: object) -> str:
        return tidy(self.model.mask(str(said)))[:LONGEST_QUOTE].rstrip(".")


def check(model: Model, tools: Sequence[ToolSpec] = ()) -> None:
    """Make one small call, so that a wrong key, name or setting raises its ModelError now."""
    client = Client(model)
    try:
        client.complete([Message("user", "Reply OK.")], tools)
    finally:
        client.close()


def _clean(plain: Any) -> Any:
    """Without the halves of surrogate pairs, which JSON can carry and UTF-8 cannot."""
    return json.loads(json.dumps(plain, ensure_ascii=False).encode(errors="replace"))


def _returnable(reply: Reply, model: Model) -> Reply:
    """An earlier reply as servers accept it: they refuse a conversation that holds an empty turn,
    an odd name, broken arguments or another model's reasoning."""
    calls = tuple(
        call._replace(
            name=re.sub(r"[^\w-]", "_", call.name[:64], flags=re.ASCII) or "_",
            arguments=call.arguments if call.is_whole else "{}",
        )
        for call in reply.calls
    )
    text = reply.text if calls or reply.text.strip() else "..."
    handback = reply.handback if reply.model == model.id else {}
    return replace(reply, text=text, calls=calls, handback=handback)
