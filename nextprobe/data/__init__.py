"""Read-only files that ship with the package."""

import functools
from pathlib import Path

FOLDER = Path(__file__).parent


@functools.cache
def read(*path: str) -> str:
    """The text of one of them."""
    return FOLDER.joinpath(*path).read_text("utf-8")
