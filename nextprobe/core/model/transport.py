"""How a model's endpoint is reached, and what its answers and failures mean.

The openai package alone retries. It backs off, and honours a Retry-After of up to two minutes.
"""

import re
import time
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

import openai

from nextprobe.core.excerpts import tidy
from nextprobe.core.model.errors import ModelError, Outage, Overflow, Refused, Unreachable
from nextprobe.core.model.messages import Reply, Usage, guess_tokens
from nextprobe.core.model.settings import Model

CONNECT_SECONDS = 10.0
LONGEST_QUOTE = 240
# What reading a body raises if it is not a reply.
UNREADABLE = (ValueError, LookupError, TypeError, AttributeError, RecursionError)
# Providers agree on no code for it.
OVERFLOW = re.compile(
    r"context[ _](length|size|window|limit)|(prompt|input) (is )?too long|input token count"
    r"|reduce the length|range of input length|maximum (prompt|model) length",
    re.IGNORECASE,
)


def options(model: Model) -> dict[str, Any]:
    """The arguments of either of the openai package's clients."""
    return {
        "api_key": model.key() or "none",
        "base_url": model.address(),
        "timeout": openai.Timeout(model.timeout, connect=min(model.timeout, CONNECT_SECONDS)),
        "max_retries": int(model.retries),
    }


def stamped(reply: Reply, model: Model, request: str, response: str, began: float) -> Reply:
    """A reply that has just come, with its model, its times and its cost."""
    usage = reply.usage
    if not usage.input_tokens:  # Not reported, and a cap on the cost must still hold.
        usage = Usage(1, guess_tokens(request), 0, guess_tokens(response))
    return replace(reply, usage=model.price(usage), model=model.id, began=began, ended=time.time())


def no_reply(response: str, model: Model) -> ModelError:
    """What it means that a request succeeded, and yet brought no reply."""
    kind = Overflow if OVERFLOW.search(response) else Unreachable
    return kind(f"{_host(model)} sent no model's reply ({_quote(response, model)})")


def failure(error: openai.APIError, model: Model) -> ModelError:
    """What an error means once the retries are over. Never chain the two: `error` may hold the
    key."""
    host = _host(model)
    if isinstance(error, openai.APITimeoutError):
        return Outage(f"{host} did not answer within the timeout of {model.timeout:g} s")
    if not isinstance(error, openai.APIStatusError):
        return Unreachable(f"{host} cannot be reached ({_quote(error.__cause__ or error, model)})")
    status, body = error.status_code, error.body
    said = body.get("message", body) if isinstance(body, dict) else body
    answer = f"HTTP {status}: {_quote(said, model)}"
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
        f"{host} refused the request for {model.id!r} at {error.request.url.path} ({answer}); "
        "check the model's name and settings, and the base URL"
    )


def _host(model: Model) -> str:
    return urlsplit(model.address()).netloc


def _quote(said: object, model: Model) -> str:
    return tidy(model.mask(str(said)))[:LONGEST_QUOTE].rstrip(".")
