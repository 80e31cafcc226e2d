"""Side information as plain data of a bounded size, and as text for a prompt."""

import dataclasses
import hashlib
import json
import re
import traceback
from collections import deque
from collections.abc import Mapping, Set
from itertools import islice
from typing import Any

from nextprobe.core.excerpts import clip, one_line
from nextprobe.core.image import picture_at
from nextprobe.core.model.messages import Picture
from nextprobe.core.secrets import Secrets

STORED = 256_000
LARGEST_PICTURE = 10_000_000
MOST_PICTURES = 16
MOST_VALUES = 50_000
DEEPEST = 12
PICTURE_MARK = re.compile(r"\[image ([0-9a-f]{16})\]")
_to_json = json.JSONEncoder(ensure_ascii=False).encode


class Plain:
    """Any value as `data` that JSON can hold, without secrets. An image becomes a mark in a
    string, and its content goes into `pictures`."""

    def __init__(self, value: object, secrets: Secrets, most: int = STORED) -> None:
        self.pictures: dict[str, Picture] = {}
        self._secrets, self._left = secrets, MOST_VALUES
        whole = self._convert(value, 0)
        self.data = shrink(whole, most)
        self.is_cut = self.data is not whole or self._left <= 0

    def _convert(self, value: Any, depth: int) -> Any:
        self._left -= 1
        if value is None or type(value) in (bool, float):
            return value
        if type(value) is int:
            return value if value.bit_length() < 4000 else "[a huge number]"
        if isinstance(value, str):
            return self._secrets.redact(str.__str__(value))
        if type(value) is dict and depth <= DEEPEST:
            return self._members(value, depth + 1)
        if depth > DEEPEST:
            return "[nested too deeply]"
        try:
            return self._composite(value, depth + 1)
        except Exception as error:  # The evaluation is paid for, whatever it holds.
            return f"[unreadable {type(value).__name__}: {one_line(error)}]"

    def _composite(self, value: Any, depth: int) -> Any:
        if hasattr(value, "to_openai_content_part"):
            return self._picture(value.to_openai_content_part()["image_url"]["url"])
        if isinstance(value, Mapping | list | tuple | Set | deque):
            return self._members(value, depth)
        if isinstance(value, bytes):
            value = value.decode(errors="replace")
        elif isinstance(value, BaseException):
            value = "".join(traceback.format_exception(value))
        elif dataclasses.is_dataclass(value) and not isinstance(value, type):
            value = {f.name: getattr(value, f.name) for f in dataclasses.fields(value) if f.repr}
        elif hasattr(value, "tolist") and not hasattr(value, "index"):
            small = len(value.reshape(-1)) < MOST_VALUES
            value = value.tolist() if small else str(value)
            if isinstance(value, list):
                return self._members(value, depth)
        elif str(value) == object.__repr__(value):
            known = getattr(value, "__dict__", {})
            value = {k: v for k, v in known.items() if k[0] != "_"} or type(value).__name__
        else:
            value = str(value)
        return self._convert(value, depth)

    def _members(self, value: Any, depth: int) -> Any:
        # A long first member leaves room for the few that follow it.
        count = max(self._left, 20 if depth <= 3 else 0)
        if isinstance(value, Mapping):
            items = islice(value.items(), count)
            kept: Any = {self._secrets.redact(str(k)): self._convert(v, depth) for k, v in items}
        else:
            kept = [self._convert(item, depth) for item in islice(value, count)]
        return _noted(kept, max(len(value) - count, 0))

    def _picture(self, url: str) -> str:
        picture = picture_at(url if url.startswith("data:") else self._secrets.mask(url))
        if len(picture.content) > LARGEST_PICTURE or len(self.pictures) >= MOST_PICTURES:
            return "[an image was left out: too large, or one too many]"
        name = hashlib.sha256(picture.content).hexdigest()[:16]
        self.pictures[name] = picture
        return f"[image {name}]"


def shrink(data: Any, most: int) -> Any:
    """Plain data in about `most` characters. The longest texts and lists are cut first, so that
    a short error message survives beside a long log."""
    smaller, longest = data, most
    while len(_to_json(smaller)) > most:
        if longest < 60:
            text = clip(_to_json(smaller), most)
            return {"text": text} if isinstance(data, dict) else text
        smaller, longest = _capped(data, longest), longest * 3 // 4
    return smaller


def _capped(data: Any, longest: int) -> Any:
    count = longest // 12
    if isinstance(data, str):
        return clip(data, longest)
    if isinstance(data, list):
        return _noted([_capped(item, longest) for item in data[:count]], len(data) - count)
    if isinstance(data, dict):
        count = max(count, 20)
        kept = {clip(k, 200): _capped(v, longest) for k, v in islice(data.items(), count)}
        return _noted(kept, len(data) - count)
    return data


def _noted(kept: Any, dropped: int) -> Any:
    if dropped <= 0:
        return kept
    note = f"[{dropped:,} more cut]"
    return kept | {"...": note} if isinstance(kept, dict) else [*kept, note]


def render(data: Any, indent: str = "") -> str:
    """Plain data as indented lines, with texts as they are."""
    if _is_flat(data):
        return data if isinstance(data, str) else _to_json(data)
    labelled = [(f"{k}:", v) for k, v in data.items()] if isinstance(data, dict) else None
    lines = []
    for label, value in labelled or [("-", item) for item in data]:
        text = render(value, indent + " ")
        is_inline = _is_flat(value) and "\n" not in text
        lines.append(indent + label + (" " if is_inline else "\n") + text)
    return "\n".join(lines)


def _is_flat(data: Any) -> bool:
    """Whether it reads well as one piece: a text, a number, or lists of numbers."""
    if isinstance(data, list):
        return all(not isinstance(item, str) and _is_flat(item) for item in data)
    return not (isinstance(data, dict) and data)
