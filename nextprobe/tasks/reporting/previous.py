"""Find the previous sweep of the same name, and compare with it."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass

import pandas as pd
from pyarrow import fs

from nextprobe.core.errors import InputError
from nextprobe.core.files import home
from nextprobe.profiles.changes import COLUMNS, WORSE
from nextprobe.tasks.dispatch.planning import identity
from nextprobe.tasks.setup.manifest import FILE, Manifest
from nextprobe.tasks.storage.location import Location, absolute, filesystem, inside, visiting
from nextprobe.tasks.storage.store import HISTORIES, Store
from nextprobe.tasks.suites import suite_of


@dataclass(frozen=True)
class Comparison:
    """`changes` is empty if there is nothing to compare with; `notes` may then say why."""

    baseline: str
    changes: pd.DataFrame
    notes: tuple[str, ...] = ()

    def regressions(self) -> list[str]:
        """A sentence for each clear drop."""
        return [
            f"Regression: {row.arm}{f' on {row.problem}' * bool(row.problem)} scores "
            f"{-row.change:.3g} less than in {self.baseline} (95% interval {-row.high:.3g} to "
            f"{-row.low:.3g})."
            for row in self.changes.itertuples()
            if row.verdict == WORSE
        ]


def require_sweep(address: str) -> Manifest:
    """The manifest at an address that a user has given."""
    with visiting(address, FILE) as location:
        if not (location.folder / FILE).is_file():
            raise InputError(f"{address} holds no sweep. Give a folder that has a {FILE}.")
        return Manifest.load(location.folder)


def compare(
    manifest: Manifest, location: Location, baseline: str | None, known: Iterable[str]
) -> Comparison:
    """With `baseline`, or else with the latest earlier sweep of this name that has finished. That
    is looked for beside this one, in the state folder, and at the addresses that are `known`."""
    if baseline:
        candidates = [(absolute(baseline), require_sweep(baseline))]
    else:
        beside = [*_within(location.address.rpartition("/")[0]), *_within(str(home() / "sweeps"))]
        candidates = _earlier(manifest, [*beside, *known])
    notes: list[str] = []
    for other, theirs in candidates:
        try:
            return Comparison(other, _changes(manifest, location, theirs, other), tuple(notes[:1]))
        except (InputError, OSError) as error:
            notes.append(f"Not compared with {other}: {error}")
    return Comparison("", pd.DataFrame(columns=COLUMNS), tuple(notes[:1]))


def _within(parent: str) -> Iterator[str]:
    with suppress(InputError, OSError):
        store, path = filesystem(parent or "/")
        for info in store.get_file_info(fs.FileSelector(path, allow_not_found=True)):
            if info.type == fs.FileType.Directory:
                yield inside(parent, info.base_name)


def _earlier(manifest: Manifest, addresses: list[str]) -> list[tuple[str, Manifest]]:
    """The latest first."""
    found = []
    for address in dict.fromkeys(addresses):
        with suppress(InputError, OSError):
            other = require_sweep(address)
            if other.settings.name == manifest.settings.name and other.created < manifest.created:
                found.append((address, other))
    return sorted(found, key=lambda pair: pair[1].created, reverse=True)


def _changes(ours: Manifest, location: Location, theirs: Manifest, address: str) -> pd.DataFrame:
    suite, mine, other = suite_of(ours), identity(ours), identity(theirs)
    if differences := [key for key in ("seed", *suite.conditions) if mine[key] != other.get(key)]:
        raise InputError(f"it differs in {', '.join(differences)}.")
    problems = dict(suite.definitions().items() & suite_of(theirs).definitions().items())
    planned = set(theirs.trials())
    if not (common := [t for t in ours.trials() if t.problem in problems and t in planned]):
        raise InputError(f"it has none of these {'arms' if problems else 'problems'}.")
    with visiting(address, FILE, HISTORIES) as earlier:
        if (before := Store(earlier.folder)).unfinished(theirs.trials()):
            raise InputError("it has not finished.")
        return suite.changes(Store(location.folder), before, common)
