"""The way from a harness to its model. It holds the key, and sees every call and reply."""

import json
import time
from functools import partial
from typing import Any, Protocol

import openai
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from nextprobe.core.model import transport
from nextprobe.core.model.errors import ModelError, Overflow
from nextprobe.core.model.messages import Reply
from nextprobe.core.model.settings import Model
from nextprobe.solvers.agent.harness.program import Json, Program
from nextprobe.solvers.tool_server import WorkQueue

# These belong to one connection, or to the dummy key.
DROPPED = (
    *("host", "connection", "content-length", "content-encoding", "transfer-encoding"),
    *("accept-encoding", "authorization", "x-api-key"),
)
# A harness may mend such a request, by shortening its conversation or dropping a feature.
MENDABLE = (400, 413, 422)


class Auditor(Protocol):
    """Is called in the run's thread. An error that it raises ends the harness's turn."""

    def admit(self) -> None:
        """Before a model call."""

    def replied(self, reply: Reply) -> None:
        """After one, and before the harness sees the reply."""

    def failed(self, error: ModelError, hopeless: bool) -> None:
        """After one without a reply. Unless that is hopeless, the harness may try again."""


class Relay:
    """It retries as the built-in runner does, since Codex gives up at the first 429. The harness
    is left only the failures that come inside a stream, and the requests that it may mend."""

    def __init__(self, program: Program, model: Model, queue: WorkQueue, auditor: Auditor) -> None:
        self._program, self._model, self._queue, self._auditor = program, model, queue, auditor
        self._options = transport.options(model)

    async def forward(self, request: Request) -> Response:
        """Pass one call on, and its whole response back."""
        model, auditor, began = self._model, self._auditor, time.time()
        await self._queue.submit(auditor.admit)
        body = json.dumps(self._program.amend(await request.json(), model) | dict(model.extra))
        try:
            text = model.mask(await self._post(request, body))
        except openai.APIError as error:
            refusal = error.response if isinstance(error, openai.APIStatusError) else None
            status, text = (refusal.status_code, refusal.text) if refusal else (502, "{}")
            failure = transport.failure(error, model)
            await self._queue.submit(partial(auditor.failed, failure, status not in MENDABLE))
            return Response(model.mask(text), status, media_type="application/json")
        try:
            reply = transport.stamped(self._program.read(_events(text)), model, body, text, began)
        except transport.UNREADABLE:
            last = text.strip().rpartition("\n")[2]  # A stream tells its error at its end.
            failure = transport.no_reply(last, model)
            await self._queue.submit(partial(auditor.failed, failure, False))
            if not isinstance(failure, Overflow):  # Claude Code would not retry an empty stream.
                return JSONResponse({"error": {"message": str(failure)}}, 502)
        else:
            await self._queue.submit(partial(auditor.replied, reply))
        return Response(text, media_type="text/event-stream")

    async def _post(self, request: Request, body: str) -> str:
        headers: dict[str, Any] = {k: v for k, v in request.headers.items() if k not in DROPPED}
        name, scheme = self._program.key_header
        headers |= {"Authorization": openai.omit, name: scheme + self._options["api_key"]}
        async with openai.AsyncOpenAI(**self._options) as api:
            return await api.post(
                self._program.path,
                content=body.encode(),
                options={"headers": headers, "params": dict(request.query_params)},
                cast_to=str,
            )


def _events(stream: str) -> list[Json]:
    """Both APIs send each server-sent event as one line of JSON."""
    lines = [line[5:].strip() for line in stream.split("\n") if line.startswith("data:")]
    return [json.loads(line) for line in lines if line.startswith("{")]
