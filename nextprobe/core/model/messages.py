"""What goes to a model and what comes back, in terms of no particular API."""

import json
from collections.abc import Iterable
from dataclasses import asdict, astuple, dataclass, field
from typing import Any, Literal, NamedTuple, Self


class ToolSpec(NamedTuple):
    """A tool on offer. `parameters` is a JSON schema."""

    name: str
    description: str
    parameters: dict[str, Any]


class ToolCall(NamedTuple):
    """A model's call. `arguments` is the text that it wrote, which need not be JSON."""

    id: str
    name: str
    arguments: str


class Picture(NamedTuple):
    """An image file's content, and its kind, such as "image/png"."""

    content: bytes
    media_type: str


@dataclass(frozen=True)
class Message:
    """Our side of a conversation. A tool's result names the call that it answers."""

    role: Literal["system", "user", "tool"]
    text: str
    call_id: str = ""
    pictures: tuple[Picture, ...] = ()


@dataclass(frozen=True)
class Usage:
    """What calls have taken. Cached tokens are among the input, and reasoning among the output."""

    model_calls: int = 0
    input_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0
    cost: float = 0.0

    @classmethod
    def total(cls, parts: Iterable["Usage"]) -> Self:
        """The sum."""
        return cls(*map(sum, zip(*map(astuple, parts), strict=True)))


@dataclass(frozen=True)
class Reply:
    """A model's turn. `handback` is its reasoning, as its API wants it in later requests."""

    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    cut_off: bool = False
    handback: dict[str, Any] = field(default_factory=dict)
    usage: Usage = Usage()
    began: float = 0.0
    ended: float = 0.0

    def to_json(self) -> str:
        """The form in which it is stored."""
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> Self:
        """A stored reply."""
        fields = json.loads(text)
        calls = tuple(ToolCall(*call) for call in fields["calls"])
        return cls(**fields | {"calls": calls, "usage": Usage(**fields["usage"])})
