"""The record of an attempt in progress: JSON lines that outlive the process writing them.

Each line reaches the operating system before the solver sees the value in it.
"""

import errno
import json
import math
import uuid
from collections import Counter
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from nextprobe.tasks.setup.manifest import FORMAT, Trial, require_readable

Row = dict[str, Any]

COMPLETED = "completed"
ERROR = "error"
TIMEOUT = "timeout"
CRASHED = "crashed"
OUTAGE = "outage"  # A model or a tool failed. The next run of the sweep tries again.
INTERRUPTED = "interrupted"
TEXT = "text"  # The `kind` of a text trial. A numeric one has none.


@dataclass(frozen=True)
class Attempt:
    """One run of a trial: its row of trials.parquet and its rows of the histories."""

    summary: Row
    evaluations: list[Row]


class Unrecorded(BaseException):
    """The disk failed, which is not the trial's doing. A solver's `except Exception` lets it by."""


def raise_if_disk_full(error: BaseException) -> None:
    """A full disk must not be recorded as the failure of a trial, which would count."""
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        raise Unrecorded(error.errno, error.strerror) from error


class Spool:
    """Appends to one attempt's file."""

    def __init__(self, path: Path) -> None:
        self._file = path.open("ab", buffering=0)
        self._fault: Unrecorded | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def write(self, kind: str, /, **fields: Any) -> None:
        """Add a line. The break before it sets it apart from a line that a kill cut short."""
        line = f"\n{json.dumps([kind, fields])}".encode()
        try:
            while line and not self._fault:  # After a gap, the rest would tell a false story.
                line = line[self._file.write(line) :]
        except OSError as error:
            self._fault = Unrecorded(error.errno, error.strerror)
        if self._fault:
            raise self._fault


def begin(
    directory: Path, trial: Trial, attempt: int, budget: int, text: bool = False, batch: str = ""
) -> Path:
    """Create the file of a new attempt; by default, in a batch of its own."""
    directory.mkdir(exist_ok=True)
    path = directory / f"{batch or new_batch()}-{uuid.uuid4().hex}.jsonl"
    with Spool(path) as spool:
        kind = {"kind": TEXT} if text else {}
        spool.write("begin", format=FORMAT, **asdict(trial), attempt=attempt, budget=budget, **kind)
    return path


def trial_of(summary: Row) -> Trial:
    """The trial at which this is an attempt."""
    return Trial(summary["arm"], summary["problem"], summary["repetition"])


def new_batch() -> str:
    """A name for attempts that are sealed together."""
    return uuid.uuid4().hex


def batches(directory: Path) -> set[str]:
    """The batches that have files here."""
    return {path.stem.partition("-")[0] for path in directory.glob("[!.]*.jsonl")}


def of_batch(directory: Path, batch: str) -> list[Path]:
    """A batch's files."""
    return sorted(directory.glob(f"{batch}*.jsonl"))


def read(path: Path) -> Attempt | None:
    """What a file holds; None if not even its first line is whole."""
    lines: list[tuple[str, Row]] = []
    for line in path.read_bytes().splitlines():
        with suppress(ValueError):
            lines.append(json.loads(line))
    if not lines or lines[0][0] != "begin":
        return None
    header = lines[0][1]
    require_readable(header.pop("format"), path)
    evaluations: list[Row] = []
    notes: Row = {}
    for kind, fields in lines:
        if kind == "evaluation":
            evaluations.append(fields)
        elif kind == "credit":
            evaluations[-1] |= fields
        elif kind == "note":
            notes |= fields
    ending = next((fields for kind, fields in lines if kind == "end"), {})
    account = _account_text if header.get("kind") == TEXT else _account
    return Attempt(header | account(evaluations, notes | ending), evaluations)


def _account_text(evaluations: list[Row], ending: Row) -> Row:
    searched = sum(row["split"] != "test" for row in evaluations)
    return {
        "status": INTERRUPTED,
        "error": None,
        "evaluations": searched,
        "test_evaluations": len(evaluations) - searched,
        **dict.fromkeys(("model_calls", "input_tokens", "output_tokens"), 0),
        **dict.fromkeys(("cost", "seed_score", "score"), math.nan),
        **dict.fromkeys(
            ("message", "agent_stop", "best_candidate", "isolation", "device", "run"), ""
        ),
        **{key: [] for key in ("seed_examples", "examples", "correct", "speedups")},
        **{f"curve_{axis}": [] for axis in ("evaluations", "cost", "score")},
        "wall_seconds": 0.0,
    } | ending


def _account(evaluations: list[Row], ending: Row) -> Row:
    wall = ending.get("wall_seconds") or max((row["elapsed"] for row in evaluations), default=0.0)
    objective = math.fsum(row["seconds"] for row in evaluations)
    values = [row["clean"] for row in evaluations]
    choosers = Counter(row.get("chosen_by") for row in evaluations)
    return {
        "status": INTERRUPTED,
        "error": None,
        "evaluations": len(evaluations),
        "tool_calls": len({row["call"] for row in evaluations if row["call"]}),
        "model_calls": 0,
        **dict.fromkeys(("input_tokens", "cached_tokens", "output_tokens"), 0),
        "cost": 0.0,
        **{f"by_{who}": choosers[who] for who in ("agent", "delegation", "fallback")},
        "agent_stop": "",
        "run": "",
        "isolation": "",
        "start": values[0] if values else math.nan,
        "best": min((value for value in values if not math.isnan(value)), default=math.nan),
        "returned": math.nan,
        "returned_x": None,
        "solver_seconds": max(wall - objective, 0.0),
        "objective_seconds": objective,
        "wall_seconds": wall,
    } | ending
