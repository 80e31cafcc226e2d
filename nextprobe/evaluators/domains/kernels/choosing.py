"""From the options `operations` and `files` to the operations of a run."""

import ast
import os
from pathlib import Path
from typing import Any

from nextprobe.core.errors import InputError
from nextprobe.evaluators.domains.kernels.operations import Operation, load_operations
from nextprobe.evaluators.domains.kernels.parsing import defined

NEEDED = ("Model", "get_inputs", "get_init_inputs")


def choose_operations(ids: Any, files: Any, allowed: Any, is_reduced: bool) -> list[Operation]:
    """Those named and the user's own; all that ship if there are neither."""
    names, extra = _listed(ids, "operations", '["1.40", "2.18"]'), _listed(allowed, "allowed")
    own = [_read(Path(path), extra) for path in _listed(files, "files", '["my_module.py"]')]
    if ids is not None and not (names or own):
        raise InputError("operations is empty. Name some, or leave it out to have all.")
    if extra and not own:
        raise InputError("allowed applies to your own modules. Give files too, or leave it out.")
    chosen = [*(load_operations(names, is_reduced) if names or not own else []), *own]
    found = [operation.id for operation in chosen]
    if twice := [name for name in found if found.count(name) > 1]:
        raise InputError(f"Two operations are called {twice[0]!r}. Drop or rename one.")
    return chosen


def _listed(value: Any, name: str, example: str = '["convolution"]') -> list[str]:
    items = [value] if isinstance(value, str | os.PathLike) else [] if value is None else value
    is_list = isinstance(items, list | tuple)
    if not (is_list and all(isinstance(item, str | os.PathLike) for item in items)):
        raise InputError(f"{name} must be a list of strings, such as {example}; not {value!r}.")
    return [str(item) for item in items]


def _read(path: Path, allowed: list[str]) -> Operation:
    try:
        source = path.read_text("utf-8")
        names = defined(ast.parse(source, str(path)))
    except (OSError, ValueError, SyntaxError) as error:
        raise InputError(f"files must name Python files; {path} is none: {error}") from None
    if missing := [name for name in NEEDED if name not in names]:
        raise InputError(
            f"{path} lacks {' and '.join(missing)}. It must define the module Model, get_inputs() "
            "for the arguments of its forward, and get_init_inputs() for those of its constructor."
        )
    return Operation(path.stem, path.stem, source, allowed=tuple(allowed))
