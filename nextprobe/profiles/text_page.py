"""The page of a text run: its winner, its progress, its family tree, and a card a candidate."""

from pathlib import Path

import matplotlib
import pandas as pd

from nextprobe.core.excerpts import clip
from nextprobe.profiles import family_tree, text_plots
from nextprobe.profiles.differences import Difference, difference
from nextprobe.profiles.page import embedded, write_page
from nextprobe.profiles.plots import STYLE
from nextprobe.profiles.text_types import Card, Parts, TextView

# In characters, for all the parts of a candidate together.
WINNER_LENGTH, TEXT_LENGTH, CHANGES_LENGTH = 200_000, 10_000, 10_000
MOST_PARTS = 20


def write_text_page(path: Path, view: TextView) -> Path:
    """A page that needs no other file, and runs no script."""
    cards, line = dict(sorted(view.cards.items())), set(view.line)
    winner = view.line[-1] if view.line else None
    return write_page(
        path,
        "text_run.html",
        run=view.summary,
        view=view,
        members=view.members,
        cards=cards,
        line=line,
        winner=winner,
        winner_text={} if winner is None else _texts(cards[winner].parts, WINNER_LENGTH),
        texts={id: _texts(card.parts, TEXT_LENGTH) for id, card in cards.items()},
        changes={id: _changes(card) for id, card in cards.items()},
        tree=family_tree.lay_out(view.members, cards, line),
        pictures=_pictures(view),
    )


def _texts(parts: Parts, most: int) -> dict[str, str]:
    """What short parts do not need goes to the long ones."""
    names, lengths = list(parts)[:MOST_PARTS], {}
    for k, name in enumerate(sorted(names, key=lambda name: len(parts[name]))):
        lengths[name] = min(len(parts[name]), most // (len(names) - k))
        most -= lengths[name]
    return {name: clip(parts[name], lengths[name]) for name in names}


def _changes(card: Card) -> dict[str, Difference | None]:
    """By changed part; None for those that there is no room for."""
    if (before := card.before) is None:
        return {}
    names = [name for name, text in card.parts.items() if text != before.get(name)]
    shown = names[:MOST_PARTS]
    return dict.fromkeys(names) | {
        name: difference(before.get(name, ""), card.parts[name], CHANGES_LENGTH // len(shown))
        for name in shown
    }


def _pictures(view: TextView) -> dict[str, str]:
    members = pd.DataFrame(view.members)
    if members.empty or members["score"].isna().all():
        return {}
    with matplotlib.rc_context(STYLE | {"font.size": 9.5}):
        figures = {"evaluations": text_plots.progress(members, view.standings, "spent")}
        if view.summary["cost"]:
            figures["cost"] = text_plots.progress(members, view.standings, "cost")
        return {name: embedded(figure) for name, figure in figures.items()}
