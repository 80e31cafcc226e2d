"""The numbers of a text run: who scored what, by the search's own rules, and what was spent."""

import math
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

import pandas as pd

from nextprobe.jobs.viewing import text_journal
from nextprobe.solvers.text.entry import Entry, Move
from nextprobe.solvers.text.evaluation.evaluator import Outcome
from nextprobe.solvers.text.pool import Pool
from nextprobe.solvers.text.store import EvaluationRow
from nextprobe.solvers.text.task import Mode, Task

COLUMNS = {
    "evaluation": "int64",
    "candidate": "string",
    "split": "string",
    "example": "int64",
    "score": "float64",
    "cost": "float64",
    "seconds": "float64",
    "status": "string",
}
NOT_ENDED = "The run has not ended: it is going on, or it was interrupted and can be resumed."


class TextRecord:
    """A run, which may still be going on. Its `pool` has scores but no texts. `places` gives an
    example's split and its place there, and `finished` a candidate's evaluations."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.contents = contents = text_journal.outline(folder)
        self.about: dict[str, Any] = contents.facts.get("about", {})
        task = _stand_in(self.about)
        self.pool = pool = Pool(task, "instance", remembered=0, max_feedback=100)
        self.splits = {"val": task.val} if task.mode == Mode.GENERAL else {}
        self.splits |= {"train": task.train, "test": task.test}
        self.places: dict[int, tuple[str, int]] = {}
        for split, examples in self.splits.items():
            for place, example in enumerate(examples):
                self.places.setdefault(example, (split, place))
        for row in contents.candidates:
            parents = tuple(pool.entries[k] for k in row.parents)
            pool.entries.append(Entry(row.id, {}, parents, Move(row.move), row.spent, row.place))
        pool.kept = sorted(
            (entry for entry in pool.entries if entry.index is not None), key=lambda e: e.index or 0
        )
        self.finished: dict[int, list[EvaluationRow]] = defaultdict(list)
        for done in contents.evaluations:
            if done.ended is not None:
                score = math.nan if done.score is None else done.score
                outcome = Outcome(score, {}, {}, done.metrics or {})
                pool.record(pool.entries[done.candidate], done.example, outcome)
                self.finished[done.candidate].append(done)
        self.winner: Entry | None = None
        if contents.standings:
            self.winner = pool.champion = pool.entries[contents.standings[-1].champion]

    def frame(self) -> pd.DataFrame:
        """A row for each evaluation that was charged, numbered from 1. `candidate` is an index in
        the result, or "draft N"; `example` is a place in its split."""
        rows = [
            (
                row.id + 1,
                short_name(self.pool.entries[row.candidate]),
                *self.places[row.example],
                row.score,
                row.cost,
                None if row.ended is None else round(max(row.ended - row.began, 0.0), 6),
                _status(row),
            )
            for row in self.contents.evaluations
        ]
        return pd.DataFrame(rows, columns=list(COLUMNS)).astype(COLUMNS).set_index("evaluation")

    def summary(self) -> dict[str, Any]:
        """Plain data for JSON, in which a figure that is unknown or infinite is None."""
        contents, pool, winner = self.contents, self.pool, self.winner
        ending = contents.facts.get("ending") or {}
        calls = [call for attempt in contents.attempts for call in attempt.exchanges]
        costs = [row.cost for row in contents.evaluations] + [call["cost"] for call in calls]
        statuses, test = Counter(map(_status, contents.evaluations)), ending.get("test")
        return {
            "name": self.folder.resolve().name,
            "mode": self.about.get("mode"),
            "seed_score": finite(self.guess(pool.kept[0])) if winner else None,
            "best_score": finite(self.guess(winner)) if winner else None,
            "best_idx": winner.index if winner else None,
            "test": test and {key: finite(figure) for key, figure in test.items()},
            "ended": bool(ending),
            "success": ending.get("success", False),
            "message": ending.get("message", NOT_ENDED),
            "budget": contents.facts.get("budget"),
            "spent": len(contents.evaluations),
            "failed": statuses["failed"],
            "unfinished": statuses["unfinished"],
            "candidates": len(pool.entries),
            "kept": len(pool.kept),
            "attempts": dict(Counter(attempt.verdict for attempt in contents.attempts)),
            "model_calls": len(calls),
            "input_tokens": sum(call["input_tokens"] for call in calls),
            "output_tokens": sum(call["output_tokens"] for call in calls),
            "cost": math.fsum(filter(None, costs)) or None,
            "unpriced_calls": sum(call["cost"] is None for call in calls),
        }

    def guess(self, entry: Entry) -> float:
        """The validation score, or the search's estimate of it; NaN if there is neither."""
        pool = self.pool
        known = pool.common(entry)
        if all(math.isnan(entry.scores[k]) for k in known):
            return math.nan
        is_partial = self.winner and not pool.is_complete(entry)
        score = pool.estimate(entry) if is_partial else pool.mean(entry, known)
        return score if math.isfinite(score) else math.nan


def evaluations_frame(folder: Path) -> pd.DataFrame:
    """The table of a text run's evaluations, with the same column types even if it is empty."""
    return TextRecord(folder).frame()


def short_name(entry: Entry) -> str:
    """A kept candidate's index in the result. Drafts are numbered among all that were written."""
    return f"draft {entry.id}" if entry.index is None else str(entry.index)


def finite(figure: float | None) -> float | None:
    """None in the place of what JSON cannot hold."""
    return figure if figure is not None and math.isfinite(figure) else None


def _status(row: EvaluationRow) -> str:
    return "unfinished" if row.ended is None else "failed" if row.score is None else "ok"


def _stand_in(about: dict[str, Any]) -> Task:
    """A task of the same shape. The journal knows examples by their numbers alone."""
    if about.get("mode", Mode.SINGLE) == Mode.SINGLE:
        return Task("")
    val = about["val"] if about["mode"] == Mode.GENERAL else None
    return Task("", about["train"], val, about["test"] or None)
