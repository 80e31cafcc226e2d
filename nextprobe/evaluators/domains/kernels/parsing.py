"""The first stage, which runs nothing. It is a courtesy: the later stages do not rely on it."""

import ast

from nextprobe.evaluators.domains import excess
from nextprobe.evaluators.domains.kernels.verdict import Rejected

LONGEST = 200_000
MODULES = (
    *("torch", "triton", "math", "functools", "itertools", "operator", "collections"),
    *("dataclasses", "typing", "__future__"),
)


def parse(candidate: object) -> None:
    """Reject what is not a Python file that defines ModelNew and can be imported by itself."""
    if not isinstance(candidate, str):
        raise Rejected("parse", f"A candidate is a file's text, not a {type(candidate).__name__}.")
    if why := excess(candidate, LONGEST):
        raise Rejected("parse", why)
    try:
        tree = ast.parse(candidate)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        line = getattr(error, "lineno", None)
        raise Rejected("parse", f"{type(error).__name__}: {error}", line=line) from None
    if "ModelNew" not in defined(tree):
        raise Rejected("parse", "The file defines no class ModelNew.")
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                name = node.module if isinstance(node, ast.ImportFrom) else alias.name
                if (name or "").partition(".")[0] not in MODULES:
                    error_text = f"It imports {name}, and may import only {', '.join(MODULES)}."
                    raise Rejected("parse", error_text, line=node.lineno)


def defined(tree: ast.Module) -> set[str]:
    """The names that a file defines or assigns."""
    nodes = list(ast.walk(tree))
    stored = {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    return stored | {n.name for n in nodes if isinstance(n, ast.ClassDef | ast.FunctionDef)}
