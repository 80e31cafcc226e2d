"""Users' own code, named as "module:function"."""

import hashlib
import pkgutil
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from nextprobe.core.errors import InputError
from nextprobe.core.text import one_line


def is_reference(name: str) -> bool:
    """Whether a name points at a user's function rather than at something built in."""
    return ":" in name


def resolve(reference: str, folders: Sequence[str]) -> Callable[..., Any]:
    """Import the function, looking in `folders` before the installed packages."""
    added = [folder for folder in dict.fromkeys(folders) if folder not in sys.path]
    sys.path[:0] = added
    try:
        found: Callable[..., Any] = pkgutil.resolve_name(reference)
    except (Exception, SystemExit) as error:
        raise InputError(
            f"Cannot load {reference!r} ({one_line(error)}). Write it as module:function, without "
            "'.py', and keep the module beside the sweep file or in the current folder."
        ) from error
    finally:
        # Last in line, the folders still serve the module's late imports but shadow no library.
        sys.path[:] = [folder for folder in sys.path if folder not in added] + added
    if not callable(found):
        raise InputError(f"{reference!r} is of type {type(found).__name__}; name a function.")
    return found


def source_digest(reference: str) -> str:
    """A short hash of the file of a module that has been resolved, to notice edits to it."""
    file = getattr(sys.modules[reference.partition(":")[0]], "__file__", None)
    return hashlib.sha256(Path(file).read_bytes() if file else b"").hexdigest()[:12]
