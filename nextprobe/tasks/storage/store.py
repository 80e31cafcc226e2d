"""A sweep's results on disk.

A file of histories/ holds whole attempts: their evaluations as rows, their summaries in its footer.
It appears in one step, so the two cannot part. It is named after its batch, so sealing
a batch twice doubles nothing. The other tables are views that can be rebuilt.
"""

import json
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from nextprobe.core.errors import InputError
from nextprobe.core.files import write_whole
from nextprobe.tasks.setup.manifest import FORMAT, Trial, require_readable
from nextprobe.tasks.storage import copies, spool
from nextprobe.tasks.storage.spool import INTERRUPTED, Attempt, Row

TRIAL = ["arm", "problem", "repetition"]
ATTEMPT = [*TRIAL, "attempt"]
HISTORY = pa.schema(
    {
        "arm": pa.string(),
        "problem": pa.string(),
        "repetition": pa.int32(),
        "attempt": pa.int32(),
        "evaluation": pa.int32(),
        "x": pa.list_(pa.float64()),
        "observed": pa.float64(),
        "clean": pa.float64(),
        "tool": pa.string(),
        "call": pa.int32(),
        "chosen_by": pa.string(),
    }
)
TEXT_HISTORY = pa.schema(
    {
        **{name: HISTORY.field(name).type for name in (*ATTEMPT, "evaluation")},
        "task": pa.int32(),
        "candidate": pa.string(),
        "split": pa.string(),
        "example": pa.int32(),
        **dict.fromkeys(("score", "cost", "seconds"), pa.float64()),
        "status": pa.string(),
    }
)
FILES_AT_ONCE = 16
FORMAT_KEY = b"nextprobe.format"
ATTEMPTS_KEY = b"nextprobe.attempts"


class DamagedError(InputError):
    """A file of the histories cannot be read."""


class Store:
    """The files in one sweep's folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.spools = folder / "running"
        self.histories = folder / "histories"

    def files(self) -> list[Path]:
        """The histories."""
        return sorted(self.histories.glob("[!._]*.parquet"))

    def file_of(self, batch: str) -> Path:
        """Where a batch's history lies, once it is sealed."""
        return self.histories / f"{batch}.parquet"

    def seal(self, batch: str) -> list[Row]:
        """Move a batch's spool files into the histories, and give the batch's summaries."""
        paths, sealed = spool.of_batch(self.spools, batch), self.file_of(batch)
        if sealed.exists():
            summaries = footer(sealed)
        else:
            attempts = list(filter(None, map(spool.read, paths)))
            if summaries := [attempt.summary for attempt in attempts]:
                content = _encode(_rows(attempts), {ATTEMPTS_KEY: json.dumps(summaries)})
                copies.keep(self.folder, batch, content)
                write_whole(sealed, content)
        for path in paths:
            path.unlink(missing_ok=True)
        return summaries

    def recover(self) -> list[Row]:
        """Seal what a stopped run left behind, and give the summaries of all attempts."""
        for batch in spool.batches(self.spools):
            self.seal(batch)
        return self.summaries()

    def trials(self) -> pd.DataFrame:
        """A row per attempt. Of each trial, the latest attempt that came to an end is selected."""
        return select(self.summaries())

    def unfinished(self, trials: list[Trial]) -> list[Trial]:
        """Those of these trials at which no attempt has come to an end."""
        ended = {spool.trial_of(row) for row in self.summaries() if row["status"] != INTERRUPTED}
        return [trial for trial in trials if trial not in ended]

    def clean_values(self) -> Iterator[pd.DataFrame]:
        """The columns of the histories that scores need, a few files at a time."""
        columns, files = [*ATTEMPT, "evaluation", "clean"], self.files()
        for first in range(0, len(files), FILES_AT_ONCE):
            some = files[first : first + FILES_AT_ONCE]
            table = pq.read_table(some, columns=columns, read_dictionary=["arm", "problem"])
            yield table.replace_schema_metadata().to_pandas()

    def save_table(self, name: str, frame: pd.DataFrame) -> None:
        """Write a view as NAME.parquet."""
        table = pa.Table.from_pandas(frame, preserve_index=False)
        write_whole(self.folder / f"{name}.parquet", _encode(table, {}))

    def summaries(self) -> list[Row]:
        """The summaries of the attempts that are sealed."""
        return [summary for path in self.files() for summary in footer(path)]


def footer(path: Path) -> list[Row]:
    """The summaries of the attempts in one history."""
    try:
        stored = pq.read_metadata(path).metadata
        version, summaries = int(stored[FORMAT_KEY]), json.loads(stored[ATTEMPTS_KEY])
    except (pa.ArrowException, OSError, KeyError, TypeError, ValueError) as error:
        if isinstance(error, OSError) and error.errno:  # The file's content is not at fault.
            raise
        raise DamagedError(f"{path} is damaged. Run the sweep again to mend it.") from None
    require_readable(version, path)
    return list(summaries)


def select(summaries: list[Row]) -> pd.DataFrame:
    """The summaries as a table, with the column `selected`."""
    frame = pd.DataFrame(summaries).sort_values(ATTEMPT, ignore_index=True)
    ended = frame[frame["status"] != INTERRUPTED].drop_duplicates(TRIAL, keep="last")
    frame.insert(frame.columns.get_loc("status") + 1, "selected", frame.index.isin(ended.index))
    return frame.astype({"error": "string"})


def _rows(attempts: list[Attempt]) -> pa.Table:
    rows = []
    for attempt in attempts:
        key = {column: attempt.summary[column] for column in ATTEMPT}
        rows += [{**key, "evaluation": k, **row} for k, row in enumerate(attempt.evaluations, 1)]
    is_text = attempts[0].summary.get("kind") == spool.TEXT
    return pa.Table.from_pylist(rows, schema=TEXT_HISTORY if is_text else HISTORY)


def _encode(table: pa.Table, notes: dict[bytes, str]) -> bytes:
    sink = pa.BufferOutputStream()
    table = table.replace_schema_metadata({FORMAT_KEY: str(FORMAT), **notes})
    pq.write_table(table, sink, compression="zstd")
    return bytes(sink.getvalue())
