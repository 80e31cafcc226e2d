"""Pictures in side information."""

import base64
import mimetypes
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nextprobe.core.errors import InputError
from nextprobe.core.model.messages import Picture


@dataclass
class Image:
    """A picture for the proposer to see, anywhere in an evaluator's side information.

    Give one of `url` (a data: or web address, which only the model's provider fetches), `path`
    (read when the evaluator returns), or `base64_data` with its `media_type`.
    """

    url: str | None = None
    path: str | os.PathLike[str] | None = None
    base64_data: str | None = None
    media_type: str | None = None

    def __post_init__(self) -> None:
        if [self.url, self.path, self.base64_data].count(None) != 2:
            raise InputError("An Image takes exactly one of url, path and base64_data.")
        if self.base64_data is not None and not self.media_type:
            raise InputError("An Image from base64_data needs a media_type, such as 'image/png'.")

    def to_openai_content_part(self) -> dict[str, Any]:
        """The image as part of a chat message."""
        data, kind = self.base64_data, self.media_type
        if self.path is not None:
            data = base64.b64encode(Path(self.path).read_bytes()).decode()
            kind = kind or mimetypes.guess_type(self.path)[0] or "image/png"
        return {"type": "image_url", "image_url": {"url": self.url or f"data:{kind};base64,{data}"}}


def inline(content: bytes, media_type: str = "image/png") -> Image:
    """An Image of a file's content."""
    return Image(base64_data=base64.b64encode(content).decode(), media_type=media_type)


def picture_at(url: str) -> Picture:
    """What an Image's address holds, or a ValueError."""
    if found := re.match(r"data:(image/[\w.+-]+);base64,", url):
        return Picture(base64.b64decode(url[found.end() :]), found[1])
    if not url.startswith(("http://", "https://")):
        raise ValueError("its address must start with data:image/, http:// or https://")
    return Picture(url.encode(), "")
