"""A run's tools over the Model Context Protocol."""

import math
import threading
from collections.abc import Callable

from mcp import types

from nextprobe.core.model.messages import ToolSpec
from nextprobe.core.sandbox.isolation import NONE
from nextprobe.solvers.agent import catalogue
from nextprobe.solvers.agent.harness.program import SERVER
from nextprobe.solvers.agent.record import Kind
from nextprobe.solvers.agent.toolbox import Toolbox
from nextprobe.solvers.agent.wording import say
from nextprobe.solvers.numeric.rounds import Rounds
from nextprobe.solvers.numeric.run import Run
from nextprobe.solvers.numeric.tools import AnalysisTool
from nextprobe.solvers.tool_server import McpServer, described

TASK = "task"


class ToolServer(McpServer):
    """A client that has not been `briefed` in its prompt gets one more tool, which does that.
    A search is cut short when its client gives up on it, or when `late` says so.
    """

    def __init__(
        self,
        box: Toolbox,
        run: Run,
        rounds: Rounds,
        *,
        briefed: bool,
        late: Callable[[], bool] = lambda: False,
    ) -> None:
        self._box, self._run, self._rounds = box, run, rounds
        self._briefed, self._late = briefed, late
        tools = box.specifications()
        if not briefed:
            tools.insert(0, ToolSpec(TASK, say("task_tool"), {"type": "object", "properties": {}}))
        welcome = None if briefed else say("welcome", task=box.task())
        listed = [described(tool, reads=_only_reads(tool, box)) for tool in tools]
        super().__init__(SERVER, welcome, listed)
        box.conclude()  # A search that an earlier process left open has lost its caller.

    def progress(self) -> tuple[int, int | None]:
        return len(self._run.env.history), self._run.env.budget

    def answer(
        self, call: types.CallToolRequestParams, abandoned: threading.Event
    ) -> types.CallToolResult:
        box, refused = self._box, False

        def evaluate() -> None:
            self._rounds.finish(self._run, lambda: abandoned.is_set() or self._late())

        if call.name == TASK and not self._briefed:
            summary = box.summary() if len(self._run.env.history) else ""
            text = say(
                "briefing", instructions=box.instructions(), task=box.task(), summary=summary
            )
        else:
            evaluate()  # The start, and points that were interrupted. Connecting spends nothing.
            step = box.call(call.name, call.arguments or {}, evaluate)
            text, refused = step.result, step.kind == Kind.FAULT
        texts = [text, self._ending()] if box.finished and not refused else [text]
        content: list[types.ContentBlock] = [types.TextContent(text=text) for text in texts]
        return types.CallToolResult(content=content, is_error=refused)

    def _ending(self) -> str:
        result = self._run.result()
        found = math.isfinite(result.fun)
        answer = {"value": result.fun, "error": result.fun_error, "point": result.x.tolist()}
        return say("ended", found=found, **answer)


def _only_reads(tool: ToolSpec, box: Toolbox) -> bool:
    if tool.name == catalogue.COMPUTE.name:
        return box.isolation != NONE
    return tool.name == TASK or isinstance(catalogue.OFFERED[tool.name], AnalysisTool)
