"""Syntax is checked, and repaired where that is safe, before an evaluation is spent on it.

A candidate is held to a language only if its parent is valid in that language.
"""

import ast
import json
import textwrap
import threading
import warnings
from functools import lru_cache
from xml.parsers import expat

from nextprobe.solvers.text.proposal.edits import Unusable

PYTHON, JSON, XML = "Python", "JSON", "XML"
PLAIN_SIGNS = str.maketrans("\u201c\u201d\u2018\u2019\u2212\xa0", "\"\"''- ")
PROGRAM = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Import, ast.ImportFrom)
# Modules whose names are seldom given to anything else.
MODULES = (
    *("bisect", "collections", "copy", "dataclasses", "functools", "heapq", "itertools", "json"),
    *("math", "operator", "os", "random", "re", "statistics", "sys", "time", "typing"),
)
IMPORTS = {name: f"import {name}" for name in MODULES} | {"np": "import numpy as np"}
# The filter that silences a text's warnings is one for all threads.
_parsing = threading.Lock()


@lru_cache(maxsize=64)
def language(text: str) -> str | None:
    """The language that a text is plainly in. A bare word is valid Python, but no program."""
    start = text.lstrip()
    if start.startswith(("{", "[")) and not _fault(text, JSON):
        return JSON
    if start.startswith(("<svg", "<?xml")) and not _fault(text, XML):
        return XML
    if any(word in text for word in ("def ", "class ", "import ")) and not _fault(text, PYTHON):
        return PYTHON if any(isinstance(node, PROGRAM) for node in _parse(text).body) else None
    return None


def is_like(new: str, old: str) -> bool:
    """Whether a text is in the language of its parent, or in any if there is no parent."""
    return bool(language(new)) and (not old or language(new) == language(old))


def repair(new: str, old: str) -> str:
    """The new text, fit to be evaluated. Raises Unusable."""
    if not (kind := language(old)):
        return new
    for text in (new, textwrap.dedent(new), textwrap.dedent(new).translate(PLAIN_SIGNS)):
        if not _fault(text, kind):
            return _with_imports(text, old) if kind == PYTHON else text
    raise Unusable(f"it is not valid {kind}: {_fault(new, kind)}")


def _fault(text: str, kind: str) -> str:
    try:
        if kind == JSON:
            json.loads(text)
        elif kind == XML:
            expat.ParserCreate().Parse(text.lstrip(), True)
        else:
            _parse(text)
    except SyntaxError as error:
        return f"{error.msg}, in line {error.lineno}: {(error.text or '').strip()[:200]}"
    except (ValueError, expat.ExpatError, RecursionError, MemoryError) as error:
        return str(error) or "it is nested too deeply"
    return ""


def _parse(text: str) -> ast.Module:
    with _parsing, warnings.catch_warnings(action="ignore"):
        return ast.parse(text.removeprefix("\ufeff"))


def _with_imports(text: str, old: str) -> str:
    """What the parent uses without importing, its evaluator supplies; that is left alone."""
    tree = _parse(text)
    if not (missing := sorted((_unbound(tree) - _unbound(_parse(old))) & IMPORTS.keys())):
        return text
    body = tree.body[ast.get_docstring(tree) is not None :]
    first = next(node for node in body if getattr(node, "module", "") != "__future__")
    line = min(node.lineno for node in (first, *getattr(first, "decorator_list", ()))) - 1
    lines, end = text.split("\n"), "\r" if "\r\n" in text else ""
    return "\n".join([*lines[:line], *(IMPORTS[name] + end for name in missing), *lines[line:]])


def _unbound(tree: ast.Module) -> set[str]:
    """Names used as in `name.attribute`, which nothing in the text binds."""
    used, bound = set(), set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
            used.add(node.value.id)
        elif isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            bound.add(node.id)
        elif isinstance(node, ast.alias):
            bound.add(node.asname or node.name.partition(".")[0])
        else:
            bound.add(getattr(node, "name", None) or getattr(node, "arg", ""))
    return set() if "*" in bound else used - bound
