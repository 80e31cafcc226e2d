"""What a kernel trial has to report of each operation's best kernel."""

import math
from collections.abc import Iterable
from pathlib import Path
from statistics import median
from typing import Any

from nextprobe.solvers.text.entry import Outcome, Pair
from nextprobe.solvers.text.result import GEPAResult
from nextprobe.solvers.text.store import read_text_run
from nextprobe.tasks.storage.attempts import Row


def kernel_figures(searches: Iterable[tuple[Path, GEPAResult]]) -> Row:
    """Nothing unless the evaluator says whether it `timed` a candidate. The first timing of a
    winner, which may be why it won, counts only if there is no other."""
    kernels = [infos for folder, result in searches for infos in _measurements(folder, result)]
    if not any("timed" in info for infos in kernels for info in infos):
        return {}
    correct = [all(info.get("correct") for info in infos) for infos in kernels]
    speedups = [
        median(info.get("speedup") or math.nan for info in infos[1:] or infos)
        if right
        else math.nan
        for infos, right in zip(kernels, correct, strict=True)
    ]
    devices = {str(info["device"]) for infos in kernels for info in infos if "device" in info}
    return {"correct": correct, "speedups": speedups, "device": ", ".join(sorted(devices))}


def _measurements(folder: Path, result: GEPAResult) -> list[list[dict[str, Any]]]:
    """For each task, the side information of its best candidate's evaluations."""
    contents = read_text_run(folder)
    ids = {entry.index: entry for entry in contents.entries}
    winners = [ids[index] for index in result.best_idx_per_task or [result.best_idx]]
    found: dict[Pair, list[dict[str, Any]]] = {}
    for row in contents.evaluations:
        if isinstance(row.details, Outcome):
            found.setdefault(row.input, []).append(row.details.info)
    return [found[pair] for pair in zip(winners, contents.facts["about"]["val"], strict=False)]
