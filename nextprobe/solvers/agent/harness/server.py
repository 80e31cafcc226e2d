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
from nextprobe.solvers.numeric.tools import AnalysisTool
from nextprobe.solvers.staleness import Stale
from nextprobe.solvers.tool_server import McpServer, described

TASK = "task"


class ToolServer(McpServer):
    """A client that has not been `briefed` in its prompt gets one more tool, which does that.
    A search is cut short when its client gives up on it, or when `late` says so. `check` is
    called before new evaluations, and has something to say if it has begun the run anew.
    """

    def __init__(
        self,
        box: Toolbox,
        rounds: Rounds,
        *,
        briefed: bool,
        late: Callable[[], bool] = lambda: False,
        check: Callable[[], str] = lambda: "",
    ) -> None:
        self._box, self._rounds, self._check = box, rounds, check
        self._briefed, self._late = briefed, late
        tools = box.specifications()
        if not briefed:
            tools.insert(0, ToolSpec(TASK, say("task_tool"), {"type": "object", "properties": {}}))
        welcome = None if briefed else say("welcome", task=box.task())
        listed = [described(tool, reads=_only_reads(tool, box)) for tool in tools]
        super().__init__(SERVER, welcome, listed)
        box.conclude()  # A search that an earlier process left open has lost its caller.

    def progress(self) -> tuple[int, int | None]:
        return len(self._box.run.env.history), self._box.run.env.budget

    def answer(
        self, call: types.CallToolRequestParams, abandoned: threading.Event
    ) -> types.CallToolResult:
        box, refused, news = self._box, False, ""

        def evaluate() -> None:
            self._rounds.finish(self._box.run, lambda: abandoned.is_set() or self._late())

        if call.name == TASK and not self._briefed:
            summary = box.summary() if len(self._box.run.env.history) else ""
            text = say(
                "briefing", instructions=box.instructions(), task=box.task(), summary=summary
            )
        else:
            run, tool = box.run, box.tools.get(call.name.strip().lower())
            searches = not box.finished and (tool is None or catalogue.spends(tool))
            try:
                news = self._check() if searches or run.again or run.ledger.pending else ""
            except Stale as stale:
                refusal = types.TextContent(text=str(stale))
                return types.CallToolResult(content=[refusal], is_error=True)
            evaluate()  # The start, and points that were interrupted. Connecting spends nothing.
            step = box.call(call.name, call.arguments or {}, evaluate)
            text, refused = step.result, step.kind == Kind.FAULT
        texts = [text, self._ending()] if box.finished and not refused else [text]
        texts = [news, *texts] if news else texts
        content: list[types.ContentBlock] = [types.TextContent(text=text) for text in texts]
        return types.CallToolResult(content=content, is_error=refused)

    def _ending(self) -> str:
        result = self._box.run.result()
        found = math.isfinite(result.fun)
        answer = {"value": result.fun, "error": result.fun_error, "point": result.x.tolist()}
        return say("ended", found=found, **answer)


def _only_reads(tool: ToolSpec, box: Toolbox) -> bool:
    if tool.name == catalogue.COMPUTE.name:
        return box.isolation != NONE
    return tool.name == TASK or isinstance(catalogue.OFFERED[tool.name], AnalysisTool)
