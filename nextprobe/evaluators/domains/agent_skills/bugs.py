"""Planting bugs: one token of one function is changed, and kept so if tests notice."""

import ast
import io
import random
import tokenize
from collections.abc import Iterator
from itertools import accumulate, chain, islice, zip_longest
from typing import NamedTuple

from nextprobe.core.errors import InputError
from nextprobe.core.excerpts import clip
from nextprobe.core.sandbox.box import Session
from nextprobe.evaluators.domains.agent_skills.reports import run_tests
from nextprobe.evaluators.domains.agent_skills.repository import Repository, is_hidden
from nextprobe.evaluators.domains.examples import SPLITS

PAIRS = (("<", "<="), (">", ">="), ("==", "!="), ("+", "-"), ("+=", "-="), ("and", "or"))
SWAPS = {
    a: b for pair in (*PAIRS, ("min", "max"), ("True", "False")) for a, b in (pair, pair[::-1])
}
SWAPS |= {"*": "+", "//": "*", "/": "*", "%": "//"}
TRIES_A_BUG, SPARE_TRIES = 5, 20


class Mutation(NamedTuple):
    """`old` becomes `new` at this offset of the file."""

    file: str
    function: str
    offset: int
    old: str
    new: str

    def apply(self, text: str) -> str:
        """The file with the bug."""
        return text[: self.offset] + self.new + text[self.offset + len(self.old) :]


class Bug(NamedTuple):
    """`broken` are the tests that it makes fail."""

    mutation: Mutation
    broken: tuple[str, ...]


def plant(
    session: Session, repository: Repository, size: int, seed: int
) -> tuple[frozenset[str], dict[str, list[Bug]]]:
    """The tests that pass without a bug, and the bugs by split. No function is in two splits."""
    clean = run_tests(session, repository, {})
    if all(map(is_hidden, clean.passed)):
        raise InputError(
            "None of the repository's tests passes in the sandbox. They must be unittest tests "
            "in tests/test*.py, need only installed libraries, and end within time_limit. "
            + clip(clean.error or clean.log, 1000)
        )
    chance = random.Random(seed)
    by_function: dict[tuple[str, str], list[Mutation]] = {}
    for file in repository.sources:
        for mutation in mutations(file, repository.files[file]):
            by_function.setdefault((file, mutation.function), []).append(mutation)
    functions = [chance.sample(own, len(own)) for own in by_function.values()]
    chance.shuffle(functions)

    bugs = {}
    for k, split in enumerate(SPLITS):
        in_turn = filter(None, chain.from_iterable(zip_longest(*functions[k :: len(SPLITS)])))
        tried = islice(in_turn, TRIES_A_BUG * size + SPARE_TRIES)
        noticed = (_try(session, repository, mutation, clean.passed) for mutation in tried)
        bugs[split] = list(islice(filter(None, noticed), size))
        if not bugs[split]:
            raise InputError(
                f"No bug that the tests notice was found for the split {split}. The repository "
                "needs three or more tested functions with operators or numbers; or change seed."
            )
    return clean.passed, bugs


def mutations(file: str, text: str) -> Iterator[Mutation]:
    """All that change a token in the body of a function or method."""
    try:
        tree = ast.parse(text)
    except (SyntaxError, RecursionError):
        return
    owners = {
        line: name
        for name, node in _functions(tree, "")
        for line in range(node.body[0].lineno, (node.end_lineno or 0) + 1)
    }
    starts = [0, *accumulate(len(line) + 1 for line in text.split("\n"))]
    for token in tokenize.generate_tokens(io.StringIO(text).readline):
        (row, column), old = token.start, token.string
        new = SWAPS.get(old) if token.type in (tokenize.OP, tokenize.NAME) else None
        if token.type == tokenize.NUMBER and old.isdigit():
            new = str(int(old) + 1)
        if new and row in owners:
            yield Mutation(file, owners[row], starts[row - 1] + column, old, new)


def _functions(
    scope: ast.Module | ast.ClassDef, prefix: str
) -> Iterator[tuple[str, ast.FunctionDef | ast.AsyncFunctionDef]]:
    for node in scope.body:
        if isinstance(node, ast.ClassDef):
            yield from _functions(node, f"{prefix}{node.name}.")
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            yield prefix + node.name, node


def _try(
    session: Session, repository: Repository, mutation: Mutation, passing: frozenset[str]
) -> Bug | None:
    """If there are hidden tests, one must notice too, or special cases would pass for a fix."""
    changes = {mutation.file: mutation.apply(repository.files[mutation.file])}
    report = run_tests(session, repository, changes)
    broken = passing - report.passed
    if not broken <= report.failed or set(map(is_hidden, broken)) != set(map(is_hidden, passing)):
        return None
    return Bug(mutation, tuple(sorted(broken)))
