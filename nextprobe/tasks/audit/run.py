"""The audit from end to end: each history is read once, and again only to replay it."""

import sys
import warnings
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Literal

import numpy as np

from nextprobe.core.errors import InputError
from nextprobe.core.types import Array
from nextprobe.tasks.audit import plan, sample
from nextprobe.tasks.audit.files import Files
from nextprobe.tasks.audit.findings import Audit, Check, Findings
from nextprobe.tasks.audit.history import Key, Record
from nextprobe.tasks.audit.instances import Instances
from nextprobe.tasks.audit.ledger import Ledger
from nextprobe.tasks.audit.records import Records
from nextprobe.tasks.audit.replay import replay_values
from nextprobe.tasks.audit.tables import check_tables
from nextprobe.tasks.setup.manifest import Manifest

Replay = int | Literal["all"] | None


def verify(folder: Path, replay: Replay = None, views: bool = True) -> Audit:
    """Audit a sweep's folder.

    `replay` is how many clean values go through the original library: by default a small sample,
    or none of a user's own library. With `views`, the tables built from the records are checked.
    """
    if replay not in (None, "all") and not (type(replay) is int and replay >= 0):
        raise InputError(f"Cannot replay {replay!r} values. Give a count of 0 or more, or 'all'.")
    found = Findings()
    if (manifest := plan.read_manifest(folder, found)) is None:
        found.note("Without a sound manifest, nothing else was checked.")
        return found.audit({})
    # What a user's library prints is no part of the command's output.
    with warnings.catch_warnings(), np.errstate(all="ignore"), redirect_stdout(sys.stderr):
        warnings.simplefilter("ignore")
        return found.audit(_check(folder, manifest, replay, views, found))


def _check(
    folder: Path, manifest: Manifest, replay: Replay, views: bool, found: Findings
) -> dict[str, int]:
    is_text = bool(manifest.domains)
    library = None if is_text else plan.read_library(manifest, bool(replay), found)
    instances = None if is_text else Instances(manifest, library, found)
    files, shapes = Files(folder, is_text, found), Records(manifest, found)
    records: list[Record] = []
    sound: dict[Key, Record] = {}
    values: dict[Key, Array] = {}
    for history in files.check():
        records += history.records
        for record, rows in shapes.check(history):
            if instances:
                instances.check(history, record, rows)
                sound[record.key], values[record.key] = record, history.column("clean")[rows]
    ledger = Ledger(manifest, records)
    ledger.check(folder, found)

    replayed = 0
    if is_text:
        found.note("A text sweep's scores are not replayed: that would call its evaluators again.")
    elif library and instances:
        places = _places(values, replay, manifest.settings.seed)
        picks = [(sound[key], places[key]) for key in places]
        replayed = replay_values(picks, files, instances, found)
    drawn = Check.STARTS, Check.OBSERVED, Check.REPLAY
    if found.failed(*drawn) and (others := plan.other_versions(manifest)):
        found.note(f"The sweep ran with {', '.join(others)}. Verify with the same before deleting.")
    if views and found.failed(Check.RECORDS, Check.ATTEMPTS):
        found.note("The tables were not checked, since the records have faults.")
    elif views:
        check_tables(folder, manifest, ledger, values, found)
    return ledger.accounting() | {"values replayed": replayed, "files checked": files.checked}


def _places(values: Mapping[Key, Array], replay: Replay, seed: int) -> Mapping[Key, Sequence[int]]:
    total = sum(clean.size for clean in values.values())
    if replay == "all" or (replay or 0) >= total:
        return {key: range(clean.size) for key, clean in values.items()}
    return sample.choose(values, replay, seed)
