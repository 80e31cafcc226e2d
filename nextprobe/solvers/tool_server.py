"""What every server of the Model Context Protocol does, whichever run its tools belong to."""

import asyncio
import sys
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import redirect_stdout
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from mcp import types
from mcp.server import Server, ServerRequestContext
from mcp.server.stdio import stdio_server

from nextprobe import __version__
from nextprobe.core.model.messages import ToolSpec

T = TypeVar("T")
CHECK_SECONDS, PROGRESS_SECONDS = 0.05, 2.0


class WorkQueue:
    """A server's thread hands work to the one thread that owns the run and the objective, which
    does it one piece at a time, in the order in which it came."""

    def __init__(self) -> None:
        self._waiting: SimpleQueue[tuple[Callable[[], Any], Future[Any]]] = SimpleQueue()

    def submit(self, work: Callable[[], T]) -> asyncio.Future[T]:
        """From the server's thread. Work that is cancelled before its turn is never done."""
        future: Future[T] = Future()
        self._waiting.put((work, future))
        return asyncio.wrap_future(future)

    def serve(self, until: Callable[[], object]) -> None:
        """Do the work that comes. An error is raised here, and never shown to the client."""
        while not until():
            try:
                work, future = self._waiting.get(timeout=CHECK_SECONDS)
            except Empty:
                continue
            if future.set_running_or_notify_cancel():
                future.set_result(work())


class McpServer(ABC):
    """`mcp` may run in any thread; the calls are carried out by whoever serves `queue`."""

    def __init__(self, name: str, instructions: str | None, tools: Sequence[types.Tool]) -> None:
        self.queue, self._tools = WorkQueue(), list(tools)
        self.mcp: Server[Any] = Server(
            name,
            version=__version__,
            instructions=instructions,
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
        )

    @abstractmethod
    def answer(
        self, call: types.CallToolRequestParams, abandoned: threading.Event
    ) -> types.CallToolResult:
        """Carry out a call. `abandoned` is set if its client gives up on it."""

    @abstractmethod
    def progress(self) -> tuple[int, int | None]:
        """The evaluations spent, and the budget. It is called from the server's thread."""

    def serve_stdio(self) -> None:
        """Serve until the client leaves. Calls run in this thread, where signals reach them."""
        speaker = threading.Thread(target=asyncio.run, args=[self._speak()], daemon=True)
        speaker.start()
        self.queue.serve(until=lambda: not speaker.is_alive())

    async def _speak(self) -> None:
        async with stdio_server() as (reader, writer):
            with redirect_stdout(sys.stderr):
                await self.mcp.run(reader, writer, self.mcp.create_initialization_options())

    async def _list_tools(self, *_: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=self._tools)

    async def _call_tool(
        self, context: ServerRequestContext[Any], call: types.CallToolRequestParams
    ) -> types.CallToolResult:
        abandoned = threading.Event()
        answer = self.queue.submit(partial(self.answer, call, abandoned))
        try:
            while not (await asyncio.wait([answer], timeout=PROGRESS_SECONDS))[0]:
                await context.session.report_progress(*self.progress())
            return answer.result()
        finally:
            abandoned.set()
            answer.cancel()


def described(tool: ToolSpec, *, reads: bool) -> types.Tool:
    """Harnesses ask their user's leave for a tool, unless it is marked as one that only `reads`."""
    return types.Tool(
        name=tool.name,
        description=tool.description,
        input_schema=tool.parameters,
        annotations=types.ToolAnnotations(read_only_hint=reads, destructive_hint=False),
    )
