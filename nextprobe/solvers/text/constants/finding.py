"""Which numbers in a text can be tuned: those that are marked, or else those that look it."""

import ast
import math
import re
import warnings
from collections.abc import Iterator
from typing import NamedTuple

from nextprobe.core.errors import InputError

DIGITS = r"\d+(?:_\d+)*"
NUMBER = rf"[-+]?(?:{DIGITS}(?:\.(?:{DIGITS})?)?|\.{DIGITS})(?:[eE][-+]?\d+)?"
# Not a piece of a name, a version, a date, a time, a range or a number with commas.
ENDS = r"(?![\w]|[-.:/,]\d)"
ALONE = re.compile(rf"(?<![\w.])(?<!\d[-:/,]){NUMBER}(?=[fF]?{ENDS})", re.ASCII)
GAP = r"[ \t\xa0]{,40}"
NAMED = re.compile(
    rf"""(?P<name>(?<![\w.-])[A-Za-z_][\w.-]{{,80}})["']?{GAP}(?::=|<-|[=:]){GAP}"""
    rf"(?:(?P<one>{NUMBER})(?=[fF]?{ENDS}|,[^\d])|\[(?P<many>[-+\d\s.,_eE]{{1,2000}})\])",
    re.ASCII,
)
OPENING, CLOSING = r"(?:#|//|--|;|%|/\*|<!--)", r"[ \t]*(?:\*/|-->)?[ \t]*"
MARK = re.compile(rf"{OPENING}[ \t]*tune\b(?P<rest>.*)", re.IGNORECASE)
RANGE = re.compile(
    rf"[ \t]*[:=]?[ \t]*(?:(?:from|in|between)[ \t]+)?[\[(]?[ \t]*(?P<low>{NUMBER})[ \t]*"
    rf"(?:to|and|\.\.\.?|[,:–]|[ \t]-[ \t]|[ \t])[ \t]*(?P<high>{NUMBER})[ \t]*[\])]?{CLOSING}"
    r"(?:[.,;#][ \t].*)?",
    re.IGNORECASE | re.ASCII,
)
COMMENT = re.compile(r"(?:^|[ \t])(?:#|//).*|^[ \t]*[;%].*", re.MULTILINE)
LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n|$)")
LONGEST_NUMBER = 40


class Literal(NamedTuple):
    """A number at `text[start:end]`. One that has a name is likelier to be meant for tuning."""

    start: int
    end: int
    name: str = ""
    low: float = -math.inf
    high: float = math.inf


def value_of(written: str) -> int | float:
    """An integer if it is written as one."""
    return float(written) if re.search("[.eE]", written) else int(written)


def marked(text: str) -> list[Literal]:
    """The numbers on the lines that end in a comment `tune` or `tune: LOW to HIGH`."""
    marks = list(_marks(text))
    in_code = (_in_python(text, is_picky=False) or []) if marks else []
    found = []
    for number, begins, ends, low, high in marks:
        line = text[begins:ends]
        own = [literal for literal in in_code if begins <= literal.start < ends]
        own = own or [_moved(literal, begins) for literal in _named(line) or _any(line)]
        own = [literal for literal in own if _is_usable(text, literal)]
        if not own:
            raise InputError(f"Line {number} is marked `tune`, but has no number before the mark.")
        if not (within := [n for n in own if low <= value_of(text[n.start : n.end]) <= high]):
            raise InputError(
                f"No number on line {number} lies within its range, {low:g} to {high:g}. Widen "
                "the range, or change the number."
            )
        found += [literal._replace(low=low, high=high) for literal in within]
    return found


def likely(text: str) -> list[Literal]:
    """Python's by its syntax tree; otherwise those in `name = number` and `name: number`."""
    found = _in_python(text, is_picky=True)
    if found is None:
        found = _named(COMMENT.sub(lambda comment: " " * len(comment[0]), text))
    return [literal for literal in found if _is_usable(text, literal)]


def _marks(text: str) -> Iterator[tuple[int, int, int, float, float]]:
    """Each mark's line number, where the text before it begins and ends, and its range."""
    for number, line in enumerate(LINE.finditer(text), 1):
        if not (mark := MARK.search(line[0].rstrip("\r\n"))):
            continue
        place, rest = (number, line.start(), line.start() + mark.start()), mark["rest"][:200]
        if re.fullmatch(rf":?{CLOSING}", rest):
            yield *place, -math.inf, math.inf
        elif given := RANGE.fullmatch(re.sub(r"\.{2,3}", " to ", rest)):
            low, high = float(given["low"]), float(given["high"])
            if not -math.inf < low < high < math.inf:
                raise InputError(f"The range on line {number} must rise, as in `tune: 0.1 to 10`.")
            yield *place, low, high
        elif re.match(r"[ \t]*[:=]?[ \t]*[-+\[(.\d]", rest):  # Else it is an ordinary comment.
            raise InputError(f"Cannot read the mark on line {number}. Write `tune: LOW to HIGH`.")


def _named(text: str) -> list[Literal]:
    found = []
    for pair in NAMED.finditer(text):
        if pair["one"]:
            found.append(Literal(*pair.span("one"), pair["name"]))
        else:
            items = re.finditer(NUMBER, pair["many"])
            found += [_moved(Literal(*i.span(), pair["name"]), pair.start("many")) for i in items]
    return [_without_full_stop(text, literal) for literal in found]


def _any(text: str) -> list[Literal]:
    return [_without_full_stop(text, Literal(*number.span())) for number in ALONE.finditer(text)]


def _without_full_stop(text: str, literal: Literal) -> Literal:
    return literal._replace(end=literal.end - (text[literal.end - 1] == "."))


def _moved(literal: Literal, by: int) -> Literal:
    return literal._replace(start=literal.start + by, end=literal.end + by)


def _is_usable(text: str, literal: Literal) -> bool:
    """Not hexadecimal, a code with leading zeros, or beyond a float."""
    written = text[literal.start : literal.end]
    is_plain = re.fullmatch(NUMBER, written) and not re.match(r"[-+]?0\d", written)
    return bool(is_plain and len(written) <= LONGEST_NUMBER and abs(float(written)) < 1e100)


def _in_python(text: str, is_picky: bool) -> list[Literal] | None:
    """None if it is not Python."""
    skipped = len(text) - len(source := text.removeprefix("\ufeff"))
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    lines = [(skipped + line.start(), line[0].encode()) for line in LINE.finditer(source)]

    def place(line: int | None, column: int | None) -> int:
        begins, content = lines[(line or 1) - 1]  # The tree counts bytes.
        return begins + (column or 0 if content.isascii() else len(content[:column].decode()))

    counters = {ast.unparse(n.target) for n in ast.walk(tree) if isinstance(n, ast.AugAssign)}
    found = []
    for node, value, parent, name in _numbers(tree):
        if not (is_picky and _is_structural(node, value, parent, name, counters)):
            start = place(node.lineno, node.col_offset)
            found.append(Literal(start, place(node.end_lineno, node.end_col_offset), name))
    return sorted(found)


def _numbers(tree: ast.AST) -> Iterator[tuple[ast.expr, float, ast.AST, str]]:
    """Each number with its sign, the node that holds it, and the name that it is given."""
    waiting: list[tuple[ast.AST, ast.AST, str]] = [(tree, tree, "")]
    while waiting:
        node, parent, name = waiting.pop()
        is_signed = isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub)
        bare = node.operand if isinstance(node, ast.UnaryOp) and is_signed else node
        if isinstance(bare, ast.Constant) and type(bare.value) in (int, float):
            assert isinstance(node, ast.expr) and isinstance(bare.value, int | float)
            yield node, bare.value, parent, name
        elif not isinstance(node, ast.JoinedStr | ast.pattern | ast.Assert):
            names = _names_given(node, name)
            waiting += [(child, node, names.get(child, "")) for child in ast.iter_child_nodes(node)]


def _names_given(node: ast.AST, own: str) -> dict[ast.AST | None, str]:
    match node:
        case ast.Assign(targets=[target, *_], value=value):
            return {value: ast.unparse(target)}
        case ast.AnnAssign(target=target):  # A line of YAML passes for one.
            return {node.value or node.annotation: ast.unparse(target)}
        case ast.keyword(arg=name, value=value):
            return {value: name or ""}
        case ast.Dict(keys=keys, values=values):
            return {v: ast.unparse(k) for k, v in zip(keys, values, strict=True) if k}
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return dict.fromkeys(items, own)
        case ast.arguments():
            last = zip(
                reversed(node.posonlyargs + node.args), reversed(node.defaults), strict=False
            )
            pairs = [*last, *zip(node.kwonlyargs, node.kw_defaults, strict=True)]
            return {default: argument.arg for argument, default in pairs}
    return {}


def _is_structural(
    node: ast.expr, value: float, parent: ast.AST, name: str, counters: set[str]
) -> bool:
    """Whether a number belongs to the program's logic: an index, a square, a counter's start."""
    if name:
        return (name in counters and value in (0, 1)) or name in ("axis", "dim", "ndim")
    if not isinstance(value, int):
        return False
    match parent:
        case ast.Subscript(slice=index):
            return index is node
        case ast.BinOp(op=ast.Pow(), right=power) if power is node:
            return True
        case ast.Compare(ops=[ast.Eq() | ast.NotEq()]) | ast.BinOp(op=ast.Mod()):
            return True
    return value in (0, 1)
