"""A text run's journal in two readings: its numbers whole, and its bulky texts by choice.

Texts may fill gigabytes. None changes once it is written, so a later reading fits an earlier one.
"""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from nextprobe.core import journal
from nextprobe.core.model.messages import Picture
from nextprobe.solvers.text.store import FORMAT, Contents

OUTLINE = (
    "SELECT key, value FROM facts",
    "SELECT id, NULL, parents, move, spent, place FROM candidates ORDER BY id",
    """SELECT id, candidate, example, began, ended, score, NULL, metrics, cost
        FROM evaluations ORDER BY id""",
    """SELECT id, iteration, move, plan,
        (SELECT json_group_array(json_remove(value, '$.prompt', '$.reply'))
            FROM json_each(exchanges)),
        NULL, fault, spent, child, verdict FROM attempts ORDER BY id""",
    "SELECT id, spent, cost, leader, champion, score FROM standings ORDER BY id",
)


def is_text_run(folder: Path) -> bool:
    """Whether the run in a folder is one on text."""
    return journal.holds(folder, FORMAT)


def outline(folder: Path) -> Contents:
    """All but candidates' texts, side information, prompts, replies and pictures."""
    return Contents([*journal.read(folder, FORMAT, *OUTLINE), []])


def parts(folder: Path, candidates: Iterable[int]) -> dict[int, dict[str, str]]:
    """The texts of these candidates."""
    return _cells(folder, "candidates", "parts", candidates)


def side_information(folder: Path, evaluations: Iterable[int]) -> dict[int, dict[str, Any]]:
    """That of these finished evaluations."""
    return _cells(folder, "evaluations", "info", evaluations)


def exchanges(folder: Path, attempts: Iterable[int]) -> dict[int, list[dict[str, Any]]]:
    """The prompts and replies of these attempts."""
    return _cells(folder, "attempts", "exchanges", attempts)


def makers(folder: Path, candidates: Iterable[int]) -> dict[int, int]:
    """The attempt that first wrote each of these candidates. An attempt's `child` does not tell:
    it is set only with the verdict, and a better revision takes the draft's place there."""
    chosen = f"FROM candidates WHERE id IN ({_listed(candidates)})"
    texts, drafts, seeds = journal.read(
        folder,
        FORMAT,
        f"SELECT id, move, parts {chosen}",
        f"""SELECT move, draft, min(id) FROM attempts
            WHERE draft IN (SELECT parts {chosen}) GROUP BY move, draft""",
        "SELECT id FROM attempts WHERE move = 'seed' AND draft != 'null' ORDER BY id LIMIT 1",
    )
    first = {(move, draft): attempt for move, draft, attempt in drafts}
    # A seed may have gained the refiner's prompt since it was written.
    found = {id: seeds[0][0] for id, move, _ in texts if move == "seed" and seeds}
    return found | {id: first[move, text] for id, move, text in texts if (move, text) in first}


def picture_sizes(folder: Path) -> dict[str, tuple[int, str]]:
    """Each picture's bytes and media type, by name."""
    [rows] = journal.read(folder, FORMAT, "SELECT name, length(content), kind FROM pictures")
    return {name: (size, kind) for name, size, kind in rows}


def pictures(folder: Path, names: Iterable[str]) -> dict[str, Picture]:
    """The pictures with these names."""
    listed = ", ".join(f"'{name}'" for name in names if name.isalnum())
    query = f"SELECT name, content, kind FROM pictures WHERE name IN ({listed})"
    [rows] = journal.read(folder, FORMAT, query)
    return {name: Picture(content, kind) for name, content, kind in rows}


def _cells(folder: Path, table: str, column: str, ids: Iterable[int]) -> dict[int, Any]:
    query = f"SELECT id, {column} FROM {table} WHERE id IN ({_listed(ids)})"
    return {id: json.loads(cell) for id, cell in journal.read(folder, FORMAT, query)[0]}


def _listed(ids: Iterable[int]) -> str:
    return ", ".join(f"{id:d}" for id in ids)
