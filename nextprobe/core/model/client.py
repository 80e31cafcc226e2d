"""Calling a model: a conversation goes out, and a reply comes back."""

import json
import math
import re
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import Any

import openai

from nextprobe.core.errors import InputError
from nextprobe.core.model import chat, responses, transport
from nextprobe.core.model.errors import LimitReached
from nextprobe.core.model.messages import Message, Reply, ToolSpec, Usage
from nextprobe.core.model.settings import Model


class Meter:
    """What the calls have taken, and whether the caps allow another. Threads may share it."""

    def __init__(self, model: Model, max_calls: int | None, max_cost: float | None) -> None:
        if max_cost is not None and model.prices is None:
            raise InputError("max_cost needs the model's prices, as in prices=(0.25, 2.0).")
        self._model, self._max_calls, self._max_cost = model, max_calls, max_cost
        self.spent, self._under_way = Usage(), 0
        self._lock = threading.Lock()

    def count(self, usage: Usage) -> None:
        """Add to what is spent. Calls that had no prices are priced at the present ones."""
        priced = self._model.price(usage) if math.isnan(usage.cost) else usage
        with self._lock:
            self.spent = Usage.total([self.spent, priced])

    def check(self) -> None:
        """Raise LimitReached unless one more call is allowed."""
        calls, cost = self._max_calls, self._max_cost
        if calls is not None and self.spent.model_calls + self._under_way >= calls:
            raise LimitReached(f"the limit of {calls} model calls was reached")
        if cost is not None and self.spent.cost >= cost:
            raise LimitReached(f"the cost limit of {cost:g} was reached")

    @contextmanager
    def call(self) -> Iterator[None]:
        """Hold a place under the caps for one call, which is to be counted inside the block."""
        with self._lock:
            self.check()
            self._under_way += 1
        try:
            yield
        finally:
            with self._lock:
                self._under_way -= 1


class Client:
    """Threads may share it. Count on its `meter` what earlier processes took."""

    def __init__(
        self, model: Model, max_calls: int | None = None, max_cost: float | None = None
    ) -> None:
        self.model, self.meter = model, Meter(model, max_calls, max_cost)
        self._api = openai.OpenAI(**transport.options(model))

    def complete(
        self, conversation: Sequence[Message | Reply], tools: Sequence[ToolSpec] = ()
    ) -> Reply:
        """The model's next turn, or a ModelError."""
        with self.meter.call():
            reply = self._exchange(conversation, tools)
            self.meter.count(reply.usage)
        return reply

    def close(self) -> None:
        """Close the connections."""
        self._api.close()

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
            raise transport.failure(error, model) from None
        try:
            body = _clean(json.loads(model.mask(text)))
            if body.get("error"):
                raise ValueError
            reply: Reply = form.reply(body)
        except transport.UNREADABLE:
            raise transport.no_reply(text, model) from None
        return transport.stamped(reply, model, json.dumps(request), text, began)


def check(model: Model, tools: Sequence[ToolSpec] = ()) -> None:
    """Make one small call, so that a wrong key, name or setting raises its ModelError now."""
    with closing(Client(model)) as client:
        client.complete([Message("user", "Reply OK.")], tools)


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
