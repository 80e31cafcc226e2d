"""What a text run's page shows: every candidate in outline, and a bounded choice in full."""

import math
from itertools import accumulate
from pathlib import Path

import pandas as pd

from nextprobe.jobs.viewing import text_cards
from nextprobe.jobs.viewing.text_record import TextRecord, finite
from nextprobe.profiles.text_types import Member, TaskBest, TextView
from nextprobe.solvers.text.entry import Entry
from nextprobe.solvers.text.task import Mode

MOST_CARDS = 150
# If there are more candidates than cards, these come first, and the latest take the rest.
MOST_OF_LINE, MOST_SPECIALISTS, MOST_BEST = 60, 30, 25
MOST_TASKS = 200


def view_text_run(folder: Path) -> TextView:
    """Read a text run, which may still be going on."""
    record = TextRecord(folder)
    pool, summary, costs = record.pool, record.summary(), _costs(record)
    members = [_member(record, entry, costs) for entry in pool.entries]
    standings = [(row.spent, row.cost, row.score) for row in record.contents.standings]
    if standings:
        standings.append((summary["spent"], summary["cost"], summary["best_score"]))
    line, bests = _line(record.winner), _bests(record)
    return TextView(
        summary=summary,
        frame=record.frame(),
        objective=record.contents.facts.get("objective", ""),
        is_text=record.about.get("is_text", True),
        members=members,
        standings=pd.DataFrame(standings, columns=["spent", "cost", "score"], dtype=float),
        line=line,
        cards=text_cards.cards(record, _choose(members, line, bests)),
        tasks=len(pool.task.val),
        bests=bests,
        unusable=text_cards.unusable(record),
    )


def _costs(record: TextRecord) -> list[float]:
    """The cost of the first n evaluations and of the model's calls before them, by n."""
    steps = [0.0, *(row.cost or 0.0 for row in record.contents.evaluations), 0.0]
    for attempt in record.contents.attempts:
        steps[attempt.spent + 1] += sum(call["cost"] or 0.0 for call in attempt.exchanges)
    return list(accumulate(steps))


def _member(record: TextRecord, entry: Entry, costs: list[float]) -> Member:
    first = {row.example: row.id + 1 for row in reversed(record.finished[entry.id])}
    known, score = record.pool.common(entry), record.guess(entry)
    spent = max((first[k] for k in known or first), default=entry.spent)
    has_failed = math.isnan(score) and any(math.isnan(entry.scores[k]) for k in known or first)
    return Member(
        id=entry.id,
        place=entry.index,
        parents=[parent.id for parent in entry.parents],
        move=entry.move.value,
        score=score,
        is_complete=record.pool.is_complete(entry),
        has_failed=has_failed,
        spent=spent,
        cost=costs[spent],
    )


def _line(entry: Entry | None) -> list[int]:
    line = []
    while entry:
        line.append(entry.id)
        entry = entry.parents[0] if entry.parents else None
    return line[::-1]


def _bests(record: TextRecord) -> list[TaskBest]:
    pool, bests = record.pool, []
    if record.winner and pool.task.mode == Mode.MULTI:
        for place, task in enumerate(pool.task.val[:MOST_TASKS]):
            best = pool.specialist(task)
            scores = (finite(e.scores.get(task)) for e in (best, pool.kept[0], record.winner))
            bests.append(TaskBest(place, best.id, *scores))
    return bests


def _choose(members: list[Member], line: list[int], bests: list[TaskBest]) -> list[int]:
    """The candidates that get a card, the most telling first."""
    scored = [member for member in members if not math.isnan(member.score)]
    scored.sort(key=lambda member: (member.is_complete, member.score), reverse=True)
    wanted = [
        *line[-1:],
        *line[:1],
        *reversed(line[1 - MOST_OF_LINE :]),
        *list(dict.fromkeys(best.candidate for best in bests))[:MOST_SPECIALISTS],
        *(member.id for member in scored[:MOST_BEST]),
        *(member.id for member in reversed(members)),
    ]
    return list(dict.fromkeys(wanted))[:MOST_CARDS]
