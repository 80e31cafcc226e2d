"""The record of what an agent did, from which its conversation can be built again."""

from dataclasses import dataclass
from enum import StrEnum


class Kind(StrEnum):
    """What a step was."""

    CALL = "call"  # A tool was called.
    FAULT = "fault"  # A call was refused, or a reply had none; the result is the correction.
    NOTICE = "notice"  # The model was told that its run has been resumed.
    SUMMARY = "summary"  # The result took the place of the conversation before it.
    STOP = "stop"  # The agent could not go on; the result says why.


@dataclass
class Step:
    """One event. A search's evaluations are those charged after `before`, up to `after`."""

    number: int
    kind: str
    tool: str
    arguments: str  # As the model wrote them.
    reply: int  # The model's latest reply; 0 under `nextprobe mcp`, which sees none.
    before: int
    after: int
    call: int  # The number that the next call of a search tool had when the step began.
    began: float
    ended: float | None = None  # None while evaluations go on.
    reason: str = ""  # Why a search ended.
    result: str = ""  # What the model was told.
