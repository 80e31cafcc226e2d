"""Chosen texts from a run's journal, whose others may be too many to read.

None changes once it is written, so a later reading fits an earlier one.
"""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from nextprobe.core import journal
from nextprobe.core.model.messages import Picture
from nextprobe.solvers.text.store import FORMAT


def parts(folder: Path, candidates: Iterable[int]) -> dict[int, dict[str, str]]:
    """The texts of these candidates."""
    return _cells(folder, "SELECT id, parts FROM candidates", candidates)


def side_information(folder: Path, evaluations: Iterable[int]) -> dict[int, dict[str, Any]]:
    """That of these finished evaluations."""
    return _cells(folder, "SELECT id + 1, info FROM evaluations", (k - 1 for k in evaluations))


def exchanges(folder: Path, attempts: Iterable[int]) -> dict[int, list[dict[str, Any]]]:
    """The prompts and replies of these attempts."""
    return _cells(folder, "SELECT id, exchanges FROM attempts", attempts)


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


def picture(folder: Path, name: str, room: int) -> Picture | None:
    """The picture with this name, if any. If its file has over `room` bytes, it comes empty."""
    content = f"CASE WHEN kind = '' OR length(content) <= {room:d} THEN content ELSE x'' END"
    query = f"SELECT {content}, kind FROM pictures WHERE name = '{name * name.isalnum()}'"
    return next(map(Picture._make, journal.read(folder, FORMAT, query)[0]), None)


def _cells(folder: Path, select: str, ids: Iterable[int]) -> dict[int, Any]:
    [rows] = journal.read(folder, FORMAT, f"{select} WHERE id IN ({_listed(ids)})")
    return {id: json.loads(cell) for id, cell in rows}


def _listed(ids: Iterable[int]) -> str:
    return ", ".join(f"{id:d}" for id in ids)
