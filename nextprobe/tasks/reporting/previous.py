"""Find the previous sweep of the same name, and compare with it."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from pyarrow import fs

from nextprobe.core.errors import InputError
from nextprobe.core.files import home
from nextprobe.profiles.changes import COLUMNS, WORSE, numeric_changes, text_changes
from nextprobe.profiles.results import Results
from nextprobe.tasks.setup.manifest import FILE, Manifest
from nextprobe.tasks.storage.location import absolute, filesystem, inside, visiting
from nextprobe.tasks.storage.store import Store

SAME_INSTANCES = ("seed", "library", "features", "budget_factor")


class IncomparableError(InputError):
    """Two sweeps have no trials that could be paired."""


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


NO_CHANGES = pd.DataFrame(columns=COLUMNS)


def require_sweep(address: str) -> Manifest:
    """The manifest at an address that a user has given."""
    with visiting(address, FILE) as location:
        if not (location.folder / FILE).is_file():
            raise InputError(f"{address} holds no sweep. Give a folder that has a {FILE}.")
        return Manifest.load(location.folder)


def compare(
    manifest: Manifest, folder: Path, address: str, baseline: str | None, known: Iterable[str]
) -> Comparison:
    """With `baseline`, or else with the latest earlier sweep of this name that has finished. That
    is looked for beside this one, in the state folder, and at the addresses that are `known`."""
    if baseline:
        candidates = [(absolute(baseline), require_sweep(baseline))]
    else:
        beside = [*_within(address.rpartition("/")[0]), *_within(str(home() / "sweeps"))]
        candidates = _earlier(manifest, [*beside, *known])
    notes: list[str] = []
    for other, theirs in candidates:
        try:
            return Comparison(other, _changes(manifest, folder, theirs, other), tuple(notes[:1]))
        except (ValueError, OSError) as error:
            notes.append(f"Not compared with {other}: {error}")
    return Comparison("", NO_CHANGES, tuple(notes[:1]))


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


def _changes(ours: Manifest, folder: Path, theirs: Manifest, address: str) -> pd.DataFrame:
    mine, other = ours.identity(), theirs.identity()
    if differences := [key for key in SAME_INSTANCES if mine.get(key) != other.get(key)]:
        raise IncomparableError(f"it differs in {', '.join(differences)}.")
    names = {arm.name for arm in theirs.settings.arms}
    arms = [arm.name for arm in ours.settings.arms if arm.name in names]
    dimensions = {
        entry.name: entry.dimension for entry in ours.problems if entry in theirs.problems
    }
    tasks = {(domain.name, domain.evaluator_id, domain.budget) for domain in theirs.domains}
    domains = [d.name for d in ours.domains if (d.name, d.evaluator_id, d.budget) in tasks]
    if not (arms and (dimensions or domains)):
        raise IncomparableError(f"it has none of these {'problems' if arms else 'arms'}.")
    repetitions, seed = (
        min(ours.settings.repetitions, theirs.settings.repetitions),
        ours.settings.seed,
    )
    with visiting(address, FILE, "histories") as location:
        stores = Store(folder), Store(location.folder)
        if stores[1].unfinished(theirs.trials()):
            raise IncomparableError("it has not finished.")
        if domains:
            wanted = (
                "selected and problem in @domains and arm in @arms and repetition < @repetitions"
            )
            scope = {"domains": domains, "arms": arms, "repetitions": repetitions}
            now, before = (store.trials().query(wanted, local_dict=scope) for store in stores)
            return text_changes(now, before, seed)
        new, old = (
            Results.from_tables(store.clean_values(), store.trials(), arms, dimensions, repetitions)
            for store in stores
        )
    return numeric_changes(new, old, seed)
