"""A text run's journal. It holds facts only, from which the search is built again."""

import json
import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

from nextprobe.core import journal
from nextprobe.core.model.messages import Picture
from nextprobe.solvers.text.entry import Attempt, Entry, Exchange
from nextprobe.solvers.text.evaluation.evaluator import Outcome

FORMAT = journal.Format(
    "NPTX",
    (
        "CREATE TABLE facts (key TEXT PRIMARY KEY, value TEXT NOT NULL)",
        """CREATE TABLE candidates (id INTEGER PRIMARY KEY, parts TEXT NOT NULL,
            parents TEXT NOT NULL, move TEXT NOT NULL, spent INTEGER NOT NULL, place INTEGER)""",
        """CREATE TABLE evaluations (id INTEGER PRIMARY KEY, candidate INTEGER NOT NULL,
            example INTEGER NOT NULL, began REAL NOT NULL, ended REAL, score REAL, info TEXT,
            metrics TEXT, cost REAL)""",
        """CREATE TABLE attempts (id INTEGER PRIMARY KEY, iteration INTEGER NOT NULL,
            move TEXT NOT NULL, plan TEXT NOT NULL, exchanges TEXT NOT NULL, draft TEXT,
            fault TEXT NOT NULL, spent INTEGER NOT NULL, child INTEGER, verdict TEXT NOT NULL)""",
        """CREATE TABLE standings (id INTEGER PRIMARY KEY, spent INTEGER NOT NULL,
            cost REAL NOT NULL, leader INTEGER NOT NULL, champion INTEGER NOT NULL, score REAL)""",
        "CREATE TABLE pictures (name TEXT PRIMARY KEY, content BLOB NOT NULL, kind TEXT NOT NULL)",
    ),
)
TABLES = ("facts", "candidates", "evaluations", "attempts", "standings", "pictures")
QUERIES = [f"SELECT * FROM {table} ORDER BY rowid" for table in TABLES]


class CandidateRow(NamedTuple):
    """`place` is its index among the kept candidates."""

    id: int
    parts: dict[str, str]
    parents: list[int]
    move: str
    spent: int
    place: int | None


class EvaluationRow(NamedTuple):
    """One that never ended stays charged. One that ended without a score is a failure."""

    id: int
    candidate: int
    example: int
    began: float
    ended: float | None
    score: float | None
    info: dict[str, Any] | None
    metrics: dict[str, float] | None
    cost: float | None


class AttemptRow(NamedTuple):
    """`plan` holds parents, examples, parts and gated; each exchange a part, prompt, reply, and the
    fields of its usage."""

    id: int
    iteration: int
    move: str
    plan: dict[str, Any]
    exchanges: list[dict[str, Any]]
    draft: dict[str, str] | None
    fault: str
    spent: int
    child: int | None
    verdict: str


class StandingRow(NamedTuple):
    """Written whenever the leader, the champion or the champion's score changes."""

    id: int
    spent: int
    cost: float
    leader: int
    champion: int
    score: float | None


class Contents:
    """All that a journal holds."""

    def __init__(self, tables: Sequence[list[Any]]) -> None:
        facts, candidates, evaluations, attempts, standings, pictures = tables
        self.facts: dict[str, Any] = {key: json.loads(value) for key, value in facts}
        self.candidates = [CandidateRow(*_loaded(row, 1, 2)) for row in candidates]
        self.evaluations = [EvaluationRow(*_loaded(row, 6, 7)) for row in evaluations]
        self.attempts = [AttemptRow(*_loaded(row, 3, 4, 5)) for row in attempts]
        self.standings = [StandingRow(*row) for row in standings]
        self.pictures = {name: Picture(content, kind) for name, content, kind in pictures}


def read_text_run(folder: Path) -> Contents:
    """Read a run, which may still be going on."""
    return Contents(journal.read(folder, FORMAT, *QUERIES))


class Store:
    """Without a folder, it keeps nothing."""

    def __init__(self, folder: Path | None) -> None:
        self._journal = journal.Journal(folder, FORMAT) if folder else None

    def contents(self) -> Contents:
        """What earlier sittings wrote."""
        return Contents([self._journal.query(q) if self._journal else [] for q in QUERIES])

    def note(self, facts: Mapping[str, Any]) -> None:
        """Set facts about the run."""
        sql = "INSERT OR REPLACE INTO facts VALUES (?, ?)"
        self._write([(sql, (key, json.dumps(value))) for key, value in facts.items()])

    def clear(self) -> None:
        """Forget the seed of a run that never began."""
        self._write([("DELETE FROM candidates", ())])

    def save_entry(self, entry: Entry) -> None:
        """A candidate that is new, or newly kept."""
        if self._journal:
            texts = json.dumps(entry.parts), json.dumps([parent.id for parent in entry.parents])
            row = entry.id, *texts, entry.move, entry.spent, entry.index
            self._write([("INSERT OR REPLACE INTO candidates VALUES (?, ?, ?, ?, ?, ?)", row)])

    def charge(self, first: int, pairs: Sequence[tuple[Entry, int]]) -> None:
        """Evaluations that are about to start."""
        sql = "INSERT INTO evaluations (id, candidate, example, began) VALUES (?, ?, ?, ?)"
        rows = enumerate(pairs, first)
        self._write([(sql, (k, entry.id, example, time.time())) for k, (entry, example) in rows])

    def settle(self, first: int, outcomes: Sequence[Outcome]) -> None:
        """Their results."""
        if not self._journal:
            return
        sql = "UPDATE evaluations SET ended=?, score=?, info=?, metrics=?, cost=? WHERE id=?"
        keep, statements = "INSERT OR IGNORE INTO pictures VALUES (?, ?, ?)", []
        for k, outcome in enumerate(outcomes, first):
            texts = json.dumps(outcome.info), json.dumps(outcome.metrics)
            row: Any = time.time(), outcome.score, *texts, outcome.cost, k
            statements += [(sql, row), *((keep, (n, *p)) for n, p in outcome.pictures.items())]
        self._journal.write(statements, paid=True)

    def save_attempt(self, attempt: Attempt, spent: int) -> None:
        """An attempt whose reply has come."""
        if not self._journal:
            return
        plan = {
            "parents": [parent.id for parent in attempt.parents],
            "examples": attempt.examples,
            "parts": attempt.parts,
            "gated": attempt.gated,
        }
        texts = map(json.dumps, (plan, [*map(_plain, attempt.exchanges)], attempt.draft))
        row = attempt.id, attempt.iteration, attempt.move, *texts, attempt.fault, spent
        sql = "INSERT INTO attempts VALUES (?, ?, ?, ?, ?, ?, ?, ?, NULL, ?)"
        self._journal.write([(sql, (*row, attempt.verdict))], paid=True)

    def save_verdict(self, attempt: Attempt) -> None:
        """What became of it."""
        row = attempt.child.id if attempt.child else None, attempt.verdict, attempt.id
        self._write([("UPDATE attempts SET child=?, verdict=? WHERE id=?", row)])

    def save_standing(
        self, spent: int, cost: float, leader: Entry, champion: Entry, score: float
    ) -> None:
        """Who is ahead now."""
        row = spent, cost, leader.id, champion.id, score if math.isfinite(score) else None
        self._write([("INSERT INTO standings VALUES (NULL, ?, ?, ?, ?, ?)", row)])

    def close(self) -> None:
        """Let go of the folder."""
        if self._journal:
            self._journal.close()

    def _write(self, statements: list[journal.Statement]) -> None:
        if self._journal:
            self._journal.write(statements)


def _plain(exchange: Exchange) -> dict[str, Any]:
    part, prompt, reply = exchange
    text = prompt if isinstance(prompt, str) else prompt[0]["content"][0]["text"]
    usage = asdict(reply.usage) | ({"cost": None} if math.isnan(reply.usage.cost) else {})
    return {"part": part, "prompt": text, "reply": reply.text, **usage}


def _loaded(row: Sequence[Any], *places: int) -> list[Any]:
    return [json.loads(cell) if k in places and cell else cell for k, cell in enumerate(row)]
