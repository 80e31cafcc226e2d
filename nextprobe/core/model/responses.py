"""Conversations in the form of the Responses API. Nothing is left stored at the provider."""

from collections.abc import Sequence
from typing import Any

from nextprobe.core.model.messages import Message, Reply, ToolCall, ToolSpec, Usage
from nextprobe.core.model.settings import Model

PATH = "/responses"


def request(
    model: Model, conversation: Sequence[Message | Reply], tools: Sequence[ToolSpec]
) -> dict[str, Any]:
    """The fields of a request; None for those to leave out."""
    items = [_theirs(m) if isinstance(m, Reply) else [_ours(m)] for m in conversation]
    reasons = model.reasoning not in (None, "none")
    return {
        "input": [item for turn in items for item in turn],
        # Strict schemas would make every argument a required one.
        "tools": [{"type": "function", **t._asdict(), "strict": False} for t in tools] or None,
        "reasoning": model.reasoning and {"effort": model.reasoning},
        "include": ["reasoning.encrypted_content"] if reasons else None,
        "max_output_tokens": model.max_output,
        "store": False,
    }


def reply(body: dict[str, Any]) -> Reply:
    """What a response says."""
    usage = body.get("usage") or {}
    messages, calls, thoughts = (
        [item for item in body["output"] if item["type"] == kind]
        for kind in ("message", "function_call", "reasoning")
    )
    parts = [part for message in messages for part in message["content"]]
    # An item that is only an id refers to what the provider was told not to store.
    whole = [item for item in thoughts if item.get("encrypted_content") or item.get("content")]
    kept = [{k: v for k, v in item.items() if k != "status" and v is not None} for item in whole]
    return Reply(
        "".join(part.get("text") or part.get("refusal") or "" for part in parts),
        tuple(ToolCall.read(call.get("call_id"), call) for call in calls),
        body.get("status") == "incomplete",
        {"items": kept} if kept else {},
        Usage.of_call(
            usage.get("input_tokens"),
            (usage.get("input_tokens_details") or {}).get("cached_tokens"),
            usage.get("output_tokens"),
        ),
    )


def _ours(message: Message) -> dict[str, Any]:
    if message.role == "tool":
        return {"type": "function_call_output", "call_id": message.call_id, "output": message.text}
    pictures = [
        {"type": "input_image", "image_url": p.url, "detail": "auto"} for p in message.pictures
    ]
    content = [{"type": "input_text", "text": message.text}, *pictures]
    return {"role": message.role, "content": content if pictures else message.text}


def _theirs(reply: Reply) -> list[dict[str, Any]]:
    said = {"type": "message", "role": "assistant", "content": reply.text}
    calls = [
        {"type": "function_call", "call_id": c.id, "name": c.name, "arguments": c.arguments}
        for c in reply.calls
    ]
    return [*reply.handback.get("items", ()), *([said] if reply.text else []), *calls]
