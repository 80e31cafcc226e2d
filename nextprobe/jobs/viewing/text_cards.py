"""Chosen candidates and attempts of a text run in full, each cut to a bounded size."""

import json
import math
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from nextprobe.core.excerpts import clip
from nextprobe.jobs.viewing import text_journal
from nextprobe.jobs.viewing.text_record import TextRecord, finite
from nextprobe.profiles.text_types import Card, Exchange, Feedback, Illustration, Scores, Unusable
from nextprobe.solvers.text.entry import Entry, Verdict
from nextprobe.solvers.text.evaluation.side_info import PICTURE_MARK, render, shrink
from nextprobe.solvers.text.store import EvaluationRow

# For one card, in items or in characters.
MOST_SCORES, MOST_METRICS, MOST_FEEDBACK, MOST_IMAGES, MOST_EXCHANGES = 40, 12, 4, 16, 4
FEEDBACK_LENGTH, PROMPTS_LENGTH, REPLIES_LENGTH, REMARK_LENGTH = 10_000, 10_000, 6_000, 500
# For the whole page.
MOST_UNUSABLE, PICTURE_BYTES = 30, 10_000_000
# An SVG image is a document, which may name other files.
RASTERS = ("image/png", "image/jpeg", "image/jpg", "image/gif", "image/webp", "image/bmp")


def cards(record: TextRecord, chosen: Sequence[int]) -> dict[int, Card]:
    """The cards of these candidates. The earlier ones have the first claim to room for images."""
    folder, entries = record.folder, [record.pool.entries[k] for k in chosen]
    parts = text_journal.parts(folder, {e.id for own in entries for e in (own, *own.parents[:1])})
    makers = text_journal.makers(folder, chosen)
    exchanges = text_journal.exchanges(folder, makers.values())
    made = {}
    for entry in entries:
        calls = exchanges[makers[entry.id]] if entry.id in makers else []
        made[entry.id] = Card(
            parts=parts[entry.id],
            before=parts[entry.parents[0].id] if entry.parents else None,
            scores=_scores(record, entry),
            metrics=_metrics(record, entry),
            evaluations=len(record.finished[entry.id]),
            feedback=_feedback(record, entry),
            calls=len(calls),
            exchanges=_exchanges(calls),
        )
    _illustrate(folder, [feedback for card in made.values() for feedback in card.feedback])
    return made


def unusable(record: TextRecord) -> list[Unusable]:
    """The latest attempts that gave no candidate."""
    rows = [row for row in record.contents.attempts if row.verdict == Verdict.UNUSABLE]
    rows = rows[-MOST_UNUSABLE:]
    calls = text_journal.exchanges(record.folder, (row.id for row in rows))
    return [
        Unusable(
            number=row.id + 1,
            parents=row.plan["parents"],
            fault=clip(row.fault, REMARK_LENGTH),
            calls=len(row.exchanges),
            exchanges=_exchanges(calls[row.id]),
        )
        for row in rows
    ]


def _scores(record: TextRecord, entry: Entry) -> list[Scores]:
    found = []
    for split, examples in record.splits.items():
        if known := [(place, k) for place, k in enumerate(examples) if k in entry.scores]:
            mean = finite(record.pool.mean(entry, [k for _, k in known]))
            each = [(place, finite(entry.scores[k])) for place, k in known[:MOST_SCORES]]
            found.append(Scores(split, mean, len(known), len(examples), each))
    return found


def _metrics(record: TextRecord, entry: Entry) -> dict[str, float]:
    """The means of its sub-scores on validation examples."""
    values = defaultdict(list)
    for example in record.pool.common(entry):
        for name, value in entry.metrics.get(example, {}).items():
            values[name].append(value)
    return {name: fmean(values[name]) for name in list(values)[:MOST_METRICS]}


def _feedback(record: TextRecord, entry: Entry) -> list[Feedback]:
    """Of its worst evaluations and its best one. The images are only named."""
    rows = sorted(record.finished[entry.id], key=_rank)
    if len(rows) > MOST_FEEDBACK:
        rows = [*rows[: MOST_FEEDBACK - 1], rows[-1]]
    infos = text_journal.side_information(record.folder, (row.id for row in rows))
    found = []
    for row in rows:
        if info := infos[row.id]:
            length = FEEDBACK_LENGTH // len(rows)
            text = clip(render(shrink(info, length)), length)
            names = list(dict.fromkeys(PICTURE_MARK.findall(json.dumps(info))))
            images = [Illustration(name, None) for name in names[:MOST_IMAGES]]
            found.append(Feedback(row.id + 1, *record.places[row.example], row.score, text, images))
    return found


def _rank(row: EvaluationRow) -> float:
    return -math.inf if row.score is None else row.score


def _illustrate(folder: Path, feedback: Sequence[Feedback]) -> None:
    """Give each named image its picture, or a remark on why it has none."""
    sizes, room = text_journal.picture_sizes(folder), PICTURE_BYTES
    for images in (own.images for own in feedback):
        names = [image.name for image in images if image.name in sizes]
        fitting = []
        for name in names:
            size, kind = sizes[name]
            if not kind or (kind in RASTERS and size <= room):
                fitting.append(name)
                room -= size if kind else 0
        pictures = text_journal.pictures(folder, fitting) if fitting else {}
        images.clear()
        for name in names:
            if not (kind := sizes[name][1]):
                remark = f"Not loaded: {pictures[name].url}"
            elif kind not in RASTERS:
                remark = f"Left out: {kind} is not a raster format that the page embeds."
            else:
                remark = "" if name in pictures else "Left out, to keep the page small."
            picture = None if remark else pictures[name]
            images.append(Illustration(name, picture, clip(remark, REMARK_LENGTH)))


def _exchanges(calls: Sequence[dict[str, Any]]) -> list[Exchange]:
    shown = calls[-MOST_EXCHANGES:]
    return [
        Exchange(
            call["part"],
            clip(call["prompt"], PROMPTS_LENGTH // len(shown)),
            clip(call["reply"], REPLIES_LENGTH // len(shown)),
        )
        for call in shown
    ]
