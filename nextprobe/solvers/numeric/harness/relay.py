"""The way from a harness to its model. It holds the key, and sees every call and reply."""

import json
import time
from dataclasses import replace
from typing import Protocol

import httpx
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from nextprobe.core.model.errors import ModelError, Outage, Refused
from nextprobe.core.model.messages import Reply, Usage, guess_tokens
from nextprobe.core.model.settings import Model
from nextprobe.core.text import tidy
from nextprobe.solvers.numeric.harness.desk import Desk
from nextprobe.solvers.numeric.harness.program import Json, Program

CONNECT_SECONDS = 10.0
LONGEST_QUOTE = 240
# These belong to one connection, or to the dummy key.
DROPPED = (
    *("host", "connection", "content-length", "content-encoding", "transfer-encoding"),
    *("accept-encoding", "authorization", "x-api-key", "date", "server"),
)


class Auditor(Protocol):
    """Is called at the desk. An error that it raises ends the harness's turn."""

    def admit(self) -> None:
        """Before a model call."""

    def replied(self, reply: Reply) -> None:
        """After one, and before the harness sees the reply."""

    def failed(self, error: ModelError, hopeless: bool) -> None:
        """After one without a reply. Unless that is hopeless, the harness may try again."""


class Relay:
    """It never retries; that is the harness's part."""

    def __init__(self, program: Program, model: Model, desk: Desk, auditor: Auditor) -> None:
        self._program, self._model, self._desk, self._auditor = program, model, desk, auditor
        self._url = httpx.URL(model.address().rstrip("/") + program.path)
        self._host = self._url.netloc.decode()
        self._credentials = program.credentials(model.key() or "none")

    async def forward(self, request: Request) -> Response:
        """Pass one call on, and its whole response back."""
        model, began = self._model, time.time()
        await self._desk.submit(self._auditor.admit)
        body = json.dumps(self._program.amend(await request.json(), model) | dict(model.extra))
        headers = {name: value for name, value in request.headers.items() if name not in DROPPED}
        timeout = httpx.Timeout(model.timeout, connect=min(model.timeout, CONNECT_SECONDS))
        try:
            async with httpx.AsyncClient(timeout=timeout) as client:
                answer = await client.post(
                    self._url,
                    params=request.url.query,
                    content=body,
                    headers=headers | self._credentials,
                )
        except httpx.HTTPError as error:
            cause = f"{self._host} gave no answer ({self._quote(repr(error))})"
            await self._desk.submit(lambda: self._auditor.failed(Outage(cause), False))
            return JSONResponse({"error": {"message": cause}}, 502)
        text = model.mask(answer.text)
        try:
            reply = self._priced(self._program.read(_events(text)), body, text)
        except (ValueError, LookupError, TypeError, AttributeError):
            failure = self._failure(answer.status_code, text)
            await self._desk.submit(lambda: self._auditor.failed(*failure))
        else:
            reply = replace(reply, model=model.id, began=began, ended=time.time())
            await self._desk.submit(lambda: self._auditor.replied(reply))
        kept = {name: value for name, value in answer.headers.items() if name not in DROPPED}
        return Response(text, answer.status_code, kept)

    def _priced(self, reply: Reply, request: str, response: str) -> Reply:
        usage = reply.usage
        if not usage.input_tokens:  # Not reported, and a cap on the cost must still hold.
            usage = Usage(1, guess_tokens(request), 0, guess_tokens(response))
        return replace(reply, usage=self._model.price(usage))

    def _failure(self, status: int, text: str) -> tuple[ModelError, bool]:
        answer, model = f"HTTP {status}: {self._quote(text)}", self._model
        if status in (401, 403):
            cause = f"{self._host} refused the key ({answer}); check {model.api_key_env}"
            return Refused(cause), True
        if status < 300 or status in (408, 409, 429) or status >= 500:
            return Outage(f"{self._host} sent no model's reply ({answer})"), False
        return Refused(
            f"{self._host} refused the request for {model.id!r} at {self._url.path} ({answer}); "
            "check the model's name and settings, and base_url"
        ), status == 404

    def _quote(self, said: str) -> str:
        return tidy(self._model.mask(said))[:LONGEST_QUOTE]


def _events(stream: str) -> list[Json]:
    """Both APIs send each server-sent event as one line of JSON."""
    lines = [line[5:].strip() for line in stream.split("\n") if line.startswith("data:")]
    return [json.loads(line) for line in lines if line.startswith("{")]
