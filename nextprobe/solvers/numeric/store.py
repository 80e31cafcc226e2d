"""A numerical run in its journal. docs/formats.md describes the tables."""

import json
import struct
import time
import warnings
from dataclasses import astuple
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nextprobe.core import journal
from nextprobe.core.errors import InputError
from nextprobe.core.journal import Journal, Statement
from nextprobe.core.ledger import Origin
from nextprobe.core.model.messages import Reply
from nextprobe.core.types import Array
from nextprobe.solvers.agent.record import Step
from nextprobe.solvers.numeric import snapshot
from nextprobe.solvers.numeric.engine import Engine
from nextprobe.solvers.numeric.environment import Request
from nextprobe.solvers.numeric.result import Status
from nextprobe.solvers.numeric.space import Space

FORMAT = journal.Format(
    "npMn",
    (
        "CREATE TABLE run (key TEXT PRIMARY KEY, value TEXT NOT NULL)",
        "CREATE TABLE evaluations (id INTEGER PRIMARY KEY, ticket INTEGER UNIQUE, "
        "status TEXT NOT NULL, place INTEGER, x BLOB NOT NULL, value BLOB, error TEXT NOT NULL, "
        "tool TEXT NOT NULL, call INTEGER NOT NULL, chosen_by TEXT NOT NULL, asked REAL, "
        "told REAL)",
        "CREATE TABLE steps (number INTEGER PRIMARY KEY, kind TEXT, tool TEXT, arguments TEXT, "
        "reply INTEGER, before INTEGER, after INTEGER, call INTEGER, began REAL, ended REAL, "
        "reason TEXT, result TEXT)",
        "CREATE TABLE replies (number INTEGER PRIMARY KEY, reply TEXT NOT NULL)",
    ),
)
QUERIES = (
    "SELECT key, value FROM run",
    "SELECT ticket, status, place, x, value, error, tool, call, chosen_by, asked, told "
    "FROM evaluations ORDER BY place, id",
    "SELECT * FROM steps ORDER BY number",
    "SELECT reply FROM replies ORDER BY number",
)
INSERT = (
    "INSERT INTO evaluations (ticket, status, place, x, value, error, tool, call, chosen_by, "
    "asked, told) VALUES (?, ?, ?, ?, ?, '', ?, ?, ?, ?, ?)"
)
PENDING, FINISHED, INTERRUPTED = "pending", "finished", "interrupted"


class Row(NamedTuple):
    """One evaluation. A point that was given, not asked for, has no ticket."""

    ticket: int | None
    status: str
    place: int | None
    x: Array
    value: float
    error: str
    tool: str
    call: int
    chosen_by: str
    asked: float | None
    told: float | None


class Contents(NamedTuple):
    """A journal's facts about the run, and its rows; the finished ones in the history's order."""

    facts: dict[str, str]
    rows: list[Row]
    steps: list[Step]
    replies: list[Reply]

    @classmethod
    def of(cls, *tables: list[Any]) -> "Contents":
        """From the results of QUERIES."""
        facts, rows, steps, replies = tables
        decoded = []
        for ticket, status, place, x, packed, *rest in rows:
            value = struct.unpack("<d", packed)[0] if status == FINISHED else np.nan
            decoded.append(Row(ticket, status, place, np.frombuffer(x, "<f8"), value, *rest))
        answers = [Reply.from_json(text) for (text,) in replies]
        return cls(dict(facts), decoded, [Step(*step) for step in steps], answers)

    def restore(self, engine: Engine) -> None:
        """Bring a new engine to where the run stopped."""
        env, free = engine.env, engine.env.space.free
        state = snapshot.load(engine, self.facts.get("state", ""))
        if state is None and "state" in self.facts:
            warnings.warn(
                "The run's search state cannot be read, so the search starts afresh from its "
                "evaluations. None of them is lost.",
                stacklevel=4,
            )
        seen, requests = state or (0, {})
        for row in self.rows:
            if row.ticket and (row.status == PENDING or row.ticket in requests):
                plain = Request(row.x[free], row.tool, row.call, chosen_by=row.chosen_by)
                env.pending[row.ticket] = requests.get(row.ticket, plain)
            if row.status == FINISHED and row.ticket in requests and len(env.history) >= seen:
                engine.tell(row.ticket, row.value, row.error)
            elif row.status == FINISHED:
                origin = Origin(row.tool, row.call, row.chosen_by)
                engine.record(row.x[free], row.value, origin, row.error)
        env.spent = sum(row.ticket is not None for row in self.rows)
        engine.numbered = max([engine.numbered, *(row.call for row in self.rows)])


class Store:
    """Writes a run down as it happens: each point before its evaluation, each value after."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._journal = folder, Journal(folder, FORMAT)
        self.close = self._journal.close

    def open(self, engine: Engine, problem: dict[str, Any], settings: dict[str, Any]) -> Contents:
        """Begin the run, or resume it if it is the same problem."""
        contents = Contents.of(*map(self._journal.query, QUERIES))
        stored = json.loads(contents.facts.get("problem", "{}"))
        if different := [key for key in stored if key in problem and stored[key] != problem[key]]:
            raise InputError(
                f"The folder {self._journal.folder} holds a run of another problem: it differs "
                f"in {' and '.join(different)}. Repeat the call as it was, or choose another "
                "folder; its evaluations can be carried over as history."
            )
        contents.restore(engine)
        facts = {"problem": json.dumps(problem | stored), "settings": json.dumps(settings)}
        facts["status"] = str(Status.RUNNING.value)
        self._journal.write(_fact(key, value) for key, value in facts.items())
        return contents

    def asked(self, engine: Engine, tickets: list[int]) -> None:
        """Record the intent to evaluate, with the state that led to it."""
        env, statements = engine.env, []
        for ticket in tickets:
            request = env.pending[ticket]
            x = _bytes(env.space, request.point)
            row = ticket, PENDING, None, x, None, *request.origin, time.time(), None
            statements.append((INSERT, row))
        self._journal.write([*statements, _fact("state", snapshot.dump(engine))])

    def finished(self, ticket: int, place: int, x: Array, value: float, error: str) -> None:
        """Record a value. `place` orders the history."""
        sql = (
            "UPDATE evaluations SET status=?, place=?, x=?, value=?, error=?, told=? WHERE ticket=?"
        )
        packed = x.astype("<f8").tobytes(), struct.pack("<d", value)
        try:
            row = FINISHED, place, *packed, error, time.time(), ticket
            self._journal.write([(sql, row)], paid=True)
        except OSError as failure:
            message = f"{failure.strerror} Not saved: the value {value!r} at {x.tolist()}."
            raise OSError(failure.errno, message) from failure

    def given(
        self, space: Space, pairs: list[tuple[Array, float]], place: int, origin: Origin
    ) -> None:
        """Record evaluations that the user made without being asked."""
        rows = [
            (None, FINISHED, place + k, _bytes(space, x), struct.pack("<d", value), *origin)
            for k, (x, value) in enumerate(pairs)
        ]
        self._journal.write([(INSERT, (*row, None, time.time())) for row in rows], paid=True)

    def stepped(self, engine: Engine, step: Step) -> None:
        """Record an agent's step, or its end, with the state that it has led to."""
        sql = "INSERT OR REPLACE INTO steps VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
        self._journal.write([(sql, astuple(step)), _fact("state", snapshot.dump(engine))])

    def briefed(self, briefing: dict[str, Any]) -> None:
        """Record what an agent is told before its first step."""
        self._journal.write([_fact("agent", json.dumps(briefing))])

    def replied(self, reply: Reply) -> None:
        """Record a model's reply, before anything is done with it."""
        sql = "INSERT INTO replies (reply) VALUES (?)"
        self._journal.write([(sql, (reply.to_json(),))], paid=True)

    def ended(self, status: Status) -> None:
        """Record why the run stopped, for those who read it later."""
        self._journal.write([_fact("status", str(status.value))], paid=True)

    def interrupted(self, engine: Engine, causes: dict[int, str]) -> None:
        """Record that these tickets will get no value."""
        sql = "UPDATE evaluations SET status=?, error=? WHERE ticket=?"
        statements = [(sql, (INTERRUPTED, cause, ticket)) for ticket, cause in causes.items()]
        self._journal.write([*statements, _fact("state", snapshot.dump(engine))], paid=True)


def read_run(folder: Path) -> Contents:
    """What a folder holds at this moment, even while its run goes on."""
    contents = Contents.of(*journal.read(folder, FORMAT, *QUERIES))
    if "problem" not in contents.facts:
        raise InputError(f"The run in {folder} has not begun yet.")
    return contents


def _fact(key: str, value: str) -> Statement:
    return "INSERT OR REPLACE INTO run VALUES (?, ?)", (key, value)


def _bytes(space: Space, point: Array) -> bytes:
    return space.expand(point).astype("<f8").tobytes()
