"""Exact checks of the grids that a program returns."""

from typing import Any, NamedTuple

from nextprobe.evaluators.domains import Invalid

Grid = list[list[int]]
ATTEMPTS, LONGEST_SIDE, SHOWN_CELLS = 2, 30, 8


class Puzzle(NamedTuple):
    """The last field never enters the sandbox."""

    train_inputs: list[Grid]
    train_outputs: list[Grid]
    test_inputs: list[Grid]
    test_outputs: list[Grid]

    def shown(self) -> dict[str, list[str]]:
        """For the side information."""
        return {name: list(map(written, grids)) for name, grids in self._asdict().items()}


def written(grid: Grid) -> str:
    """On one line, with slashes between the rows."""
    return "/".join("".join(map(str, row)) for row in grid)


def mark(returned: Any, puzzle: Puzzle) -> tuple[bool, dict[str, Any]]:
    """Whether each test input has a right grid among its first two, and a note on each grid."""
    tests = returned.get("test") if isinstance(returned, dict) else None
    count = len(puzzle.test_inputs)
    if not (isinstance(tests, list) and len(tests) == count):
        raise Invalid(f'solve must return a dict whose "test" is a list of length {count}.')
    if not all(isinstance(attempts, list) for attempts in tests):
        raise Invalid('Each member of "test" must be a list of attempts, each a grid.')
    notes = [
        [compare(grid, right) for grid in attempts[:ATTEMPTS]] or ["no attempt"]
        for attempts, right in zip(tests, puzzle.test_outputs, strict=True)
    ]
    info: dict[str, Any] = {"test": notes}
    if isinstance(train := returned.get("train"), list):
        info["train_unscored"] = list(map(compare, train, puzzle.train_outputs))
    return all("right" in attempts for attempts in notes), info


def compare(grid: Any, right: Grid) -> str:
    """The word "right", or what is wrong."""
    if not (isinstance(grid, list) and grid and all(isinstance(row, list) for row in grid)):
        return "not a grid: it must be a list of rows, each a list"
    if len(grid) > LONGEST_SIDE or not all(
        0 < len(r) == len(grid[0]) <= LONGEST_SIDE for r in grid
    ):
        return f"not a grid: it needs up to {LONGEST_SIDE} rows of one length, 1 to {LONGEST_SIDE}"
    if not all(type(cell) is int and 0 <= cell <= 9 for row in grid for cell in row):
        return "not a grid: each cell must be an integer from 0 to 9, and no float or boolean"
    shape, wanted = (f"{len(g)}x{len(g[0])}" for g in (grid, right))
    if shape != wanted:
        return f"wrong shape, {shape} for {wanted}: {written(grid)}"
    wrong = [(i, j) for i, row in enumerate(grid) for j, c in enumerate(row) if c != right[i][j]]
    if wrong:
        return (
            f"{len(wrong)} wrong cells, from (row, column) {wrong[:SHOWN_CELLS]}: {written(grid)}"
        )
    return "right"
