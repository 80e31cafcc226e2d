"""Chosen candidates and attempts of a text run in full, each cut to a bounded size."""

import json
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from nextprobe.core.excerpts import clip
from nextprobe.core.ledger import Evaluation
from nextprobe.jobs.viewing.record import TextRecord
from nextprobe.profiles.differences import Difference, difference
from nextprobe.solvers.text import texts
from nextprobe.solvers.text.entry import Entry, Pair, Verdict, finite
from nextprobe.solvers.text.side_info import PICTURE_MARK, render, shrink

# For one card, in items or in characters.
MOST_PARTS, MOST_FEEDBACK, MOST_IMAGES, MOST_EXCHANGES = 20, 4, 16, 4
TEXT_LENGTH, CHANGES_LENGTH, WINNER_LENGTH = 10_000, 10_000, 200_000
FEEDBACK_LENGTH, PROMPTS_LENGTH, REPLIES_LENGTH, REMARK_LENGTH = 10_000, 10_000, 6_000, 500
# For the whole page.
MOST_UNUSABLE, PICTURE_BYTES = 30, 10_000_000
# An SVG image is a document, which may name other files.
RASTERS = ("image/png", "image/jpeg", "image/jpg", "image/gif", "image/webp", "image/bmp")


class Feedback(NamedTuple):
    """The side information of one evaluation. An image is its name, and an address or a remark."""

    evaluation: int
    split: str
    example: int
    score: float | None
    text: str
    images: list[tuple[str, str, str]]


class Cards:
    """What cards.html asks of candidates, by id. The first `chosen` have first claim to images."""

    def __init__(self, record: TextRecord, chosen: Sequence[int]) -> None:
        self._record, self._room = record, PICTURE_BYTES
        folder, entries = record.folder, [record.pool.entries[id] for id in chosen]
        self.parts = texts.parts(folder, {e.id for own in entries for e in (own, *own.parents[:1])})
        self.makers = texts.makers(folder, chosen)
        unusable = [a for a in record.contents.attempts if a.verdict == Verdict.UNUSABLE]
        self.unusable = unusable[-MOST_UNUSABLE:]
        self.calls = texts.exchanges(
            folder, [*self.makers.values(), *(a.id for a in self.unusable)]
        )
        self.feedback = {entry.id: list(self._feedback(entry)) for entry in entries}

    def text(self, id: int, in_full: bool = False) -> dict[str, str]:
        """By part. What short parts do not need goes to the long ones."""
        parts, most = self.parts[id], WINNER_LENGTH if in_full else TEXT_LENGTH
        names, lengths = list(parts)[:MOST_PARTS], {}
        for k, name in enumerate(sorted(names, key=lambda name: len(parts[name]))):
            lengths[name] = min(len(parts[name]), most // (len(names) - k))
            most -= lengths[name]
        return {name: clip(parts[name], lengths[name]) for name in names}

    def changes(self, id: int, parent: int) -> dict[str, Difference | None]:
        """By changed part; None for those that there is no room for."""
        before, after = self.parts[parent], self.parts[id]
        names = [name for name, text in after.items() if text != before.get(name)]
        shown = names[:MOST_PARTS]
        return dict.fromkeys(names) | {
            name: difference(before.get(name, ""), after[name], CHANGES_LENGTH // len(shown))
            for name in shown
        }

    def scores(self, id: int) -> Iterator[tuple[str, float | None, dict[int, float | None]]]:
        """Each split on which it has scores, their mean, and the scores by place."""
        pool, scores = self._record.pool, self._record.pool.entries[id].scores
        for split, examples in self._record.splits.items():
            if known := {place: k for place, k in enumerate(examples) if k in scores}:
                counted = [
                    k for k in known.values() if split != "test" or not math.isnan(scores[k])
                ]
                mean = finite(pool.mean(pool.entries[id], counted)) if counted else None
                yield split, mean, {place: finite(scores[k]) for place, k in known.items()}

    def exchanges(self, attempt: int) -> Iterator[tuple[str, str, str]]:
        """The part, the prompt and the reply of an attempt's last few calls."""
        for call in (shown := self.calls[attempt][-MOST_EXCHANGES:]):
            prompt = clip(call["prompt"], PROMPTS_LENGTH // len(shown))
            yield call["part"], prompt, clip(call["reply"], REPLIES_LENGTH // len(shown))

    def _feedback(self, entry: Entry) -> Iterator[Feedback]:
        """Of its worst evaluations and its best one."""
        shown = sorted(self._record.finished[entry], key=_rank)
        if len(shown) > MOST_FEEDBACK:
            shown = [*shown[: MOST_FEEDBACK - 1], shown[-1]]
        infos = texts.side_information(self._record.folder, (each.id for each in shown))
        for each in shown:
            if info := infos[each.id]:
                length, place = FEEDBACK_LENGTH // len(shown), self._record.places[each.input[1]]
                text = clip(render(shrink(info, length)), length)
                names = list(dict.fromkeys(PICTURE_MARK.findall(json.dumps(info))))
                images = list(filter(None, map(self._image, names[:MOST_IMAGES])))
                yield Feedback(each.id, *place, finite(each.outputs[0]), text, images)

    def _image(self, name: str) -> tuple[str, str, str] | None:
        if not (picture := texts.picture(self._record.folder, name, self._room)):
            return None
        if not (kind := picture.media_type):
            remark = f"Not loaded: {picture.url}"
        elif kind not in RASTERS:
            remark = f"Left out: {kind} is not a raster format that the page embeds."
        elif not picture.content:
            remark = "Left out, to keep the page small."
        else:
            self._room -= len(picture.content)
            return name, picture.url, ""
        return name, "", clip(remark, REMARK_LENGTH)


def _rank(evaluation: Evaluation[Pair]) -> float:
    return -math.inf if math.isnan(score := evaluation.outputs[0]) else score
