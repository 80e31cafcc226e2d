"""Optimization where every evaluation is dear."""

import functools as _functools
import importlib as _importlib

__version__ = "0.1.0"


@_functools.cache
def _modules() -> dict[str, str]:
    """The module of each public name. The one list is __init__.pyi, which type checkers read."""
    import ast
    from pathlib import Path

    stub = ast.parse(Path(__file__).with_suffix(".pyi").read_bytes())
    imports = (node for node in stub.body if isinstance(node, ast.ImportFrom))
    return {alias.name: f".{node.module}" for node in imports for alias in node.names}


def __getattr__(name: str) -> object:
    """A name is imported on first use, so that the command line and workers start at once."""
    if name == "__all__":
        return __dir__()
    if name not in _modules():
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(_importlib.import_module(_modules()[name], __name__), name)


def __dir__() -> list[str]:
    return sorted(_modules())
