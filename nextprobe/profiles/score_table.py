"""A sweep's scores as the few columns of text that a terminal or a run's page has room for."""

import math
from typing import Any

from nextprobe.profiles.summary import Summary
from nextprobe.profiles.text_summary import TextSummary


def score_rows(summary: Summary | TextSummary) -> list[dict[str, str]]:
    """Cells by their column's title, the best arm first."""
    row = _numeric_row if isinstance(summary, Summary) else _text_row
    return list(map(row, summary.scores.itertuples()))


def _numeric_row(row: Any) -> dict[str, str]:
    return {
        "arm": row.arm,
        "score": f"{row.score:.3f}",
        "95% interval": f"{row.low:.3f} to {row.high:.3f}",
        "data score": f"{row.data_score:.3f}",
        "targets met": f"{row.targets_reached:.0%}",
        "failed": str(row.failed),
    }


def _text_row(row: Any) -> dict[str, str]:
    return {
        "domain": row.problem,
        "arm": row.arm,
        "seed": "" if math.isnan(row.seed_score) else f"{row.seed_score:.4g}",
        "score": "" if math.isnan(row.score) else f"{row.score:.4g}",
        "95% interval": "" if math.isnan(row.low) else f"{row.low:.4g} to {row.high:.4g}",
        "failed": str(row.failed),
    }
