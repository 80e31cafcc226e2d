"""report.html: one file, with no script and nothing to fetch."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from nextprobe.profiles import convergence, plots
from nextprobe.profiles.bootstrap import RESAMPLES
from nextprobe.profiles.page import write_page
from nextprobe.profiles.results import Results
from nextprobe.profiles.scores import ORDERS
from nextprobe.profiles.summary import Summary

FILE = "report.html"
MOST_FAILURES_SHOWN = 200
PANEL_WIDTH, PANEL_HEIGHT, PANEL_STEPS = 200, 100, 80


@dataclass(frozen=True)
class Context:
    """What a report says that is not in the results."""

    name: str
    settings: Mapping[str, object]
    about: Mapping[str, str]
    versions: Mapping[str, str]
    cautions: Sequence[str]
    accounting: Mapping[str, int] = field(default_factory=dict)
    checks: Mapping[str, bool] = field(default_factory=dict)
    unchecked: Sequence[str] = ()
    baseline: str = ""
    changes: Sequence[Mapping[str, Any]] = ()


def write_report(summary: Summary, context: Context, folder: Path) -> Path:
    """Draw the pictures into profiles/ and write the page."""
    results = summary.results
    pictures = plots.draw_all(summary, folder / "profiles")
    failures = results.trials[results.trials["status"] != "completed"]
    return write_page(
        folder / FILE,
        FILE,
        sweep=context,
        verdict=summary.verdict,
        scores=summary.scores.to_dict("records"),
        pairs=summary.pairs.to_dict("records"),
        colours={arm: plots.colour(place) for place, arm in enumerate(results.arms)},
        pictures={name: base64.b64encode(p.read_bytes()).decode() for name, p in pictures.items()},
        panels=[_panel(results, problem) for problem in range(len(results.problems))],
        failures=failures.head(MOST_FAILURES_SHOWN).to_dict("records"),
        failed=len(failures),
        orders=ORDERS,
        drawn_orders=plots.DRAWN_ORDERS,
        resamples=RESAMPLES,
        width=PANEL_WIDTH,
        height=PANEL_HEIGHT,
    )


def _panel(results: Results, problem: int) -> dict[str, Any]:
    """One problem's median convergence as SVG points; a figure each would take seconds to draw."""
    budget = results.best_so_far[problem].shape[2]
    steps = np.unique(np.linspace(1, budget, PANEL_STEPS).round())
    counted = results.counted[problem]
    panel = {
        "name": results.problems[problem],
        "dimension": int(results.dimensions[problem]),
        "budget": budget,
        "uncounted": int((~counted).sum()),
        "lines": {},
    }
    if not counted.any():
        return panel
    xs = PANEL_WIDTH * (steps - 1) / max(budget - 1, 1)
    gained = np.median(convergence.digits(results, problem, steps), axis=0)
    lines = {
        arm: " ".join(f"{x:.0f},{y:.1f}" for x, y in zip(xs, ys, strict=True))
        for arm, ys in zip(
            results.arms, gained * PANEL_HEIGHT / convergence.MOST_DIGITS, strict=True
        )
    }
    start, least = (np.median(v[problem, counted]) for v in (results.start, results.least))
    return panel | {"lines": lines, "start": start, "least": least}
