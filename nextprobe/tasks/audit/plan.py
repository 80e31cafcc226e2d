"""The manifest against its copy, itself and its library."""

from collections.abc import Iterator
from pathlib import Path

from nextprobe.core import plugins
from nextprobe.core.errors import InputError
from nextprobe.evaluators.features import STAGES, run_seed
from nextprobe.evaluators.libraries import BUILT_IN, open_library
from nextprobe.evaluators.problem import Library
from nextprobe.tasks.audit.findings import RUN_AGAIN, Check, Findings
from nextprobe.tasks.dispatch.planning import MOST_EVALUATIONS, MOST_TRIALS
from nextprobe.tasks.setup.manifest import (
    COPY,
    FILE,
    Manifest,
    UnreadableManifestError,
    package_versions,
)
from nextprobe.tasks.storage.store import Store

RESTORE = f"{RUN_AGAIN}, which restores it from its copy"
SWAP = f"Run the sweep again, which restores it from {COPY}"
REPLACE = f"Restore {FILE} from a backup, or run the sweep into a new folder"
SOURCES = ("numpy", "optiprofiler", "ioh")  # Of problems and of random draws.


def read_manifest(folder: Path, found: Findings) -> Manifest | None:
    """The manifest, if the records can be held against it."""
    found.begin(Check.MANIFEST)
    manifest, copy = _load(folder, FILE), _load(folder, COPY)
    if manifest is None:
        if copy is None and not any(Store(folder).files()):
            raise InputError(
                f"{folder} holds no sweep: it has no readable {FILE}. Give the folder that "
                "`nextprobe sweep` wrote."
            )
        what = f"{FILE} is {'damaged' if (folder / FILE).exists() else 'gone'}"
        found.fault(Check.MANIFEST, "unreadable", what, RESTORE if copy else REPLACE)
    elif copy is None:
        if (folder / COPY).exists():
            found.fault(Check.MANIFEST, "copy", f"{COPY} is damaged", RUN_AGAIN)
    elif (folder / FILE).read_bytes() != (folder / COPY).read_bytes():
        changed = [key for key, value in manifest if value != getattr(copy, key)] or ["layout"]
        what = f"{FILE} differs from {COPY} in its {' and '.join(changed)}"
        found.fault(Check.MANIFEST, "edited", what, SWAP)
    if (manifest := copy or manifest) is None:
        return None
    if contradiction := next(_contradictions(manifest), None):
        found.fault(Check.MANIFEST, "contradiction", f"In {FILE}, {contradiction}", REPLACE)
        return None
    return manifest


def read_library(manifest: Manifest, users_too: bool, found: Findings) -> Library | None:
    """The library, if it may be opened and has the manifest's problems."""
    name = manifest.settings.problems.library
    if plugins.is_reference(name) and not users_too:
        found.note(
            f"The library {name!r} may be dear or random, so it was not run: no value was "
            "replayed, and starts were only compared between arms. --replay N or all runs it."
        )
        return None
    library = open_library(name, tuple(manifest.module_folders))
    if unknown := sorted(set(manifest.problems) - set(library.catalogue()), key=lambda p: p.name):
        first = unknown[0]
        what = (
            f"{name!r} has no problem {first.name!r} with {first.dimension} variables and "
            f"{'' if first.bounded else 'no '}bounds, as {FILE} says"
        )
        remedy = "Verify with the library that the sweep ran on"
        found.fault(Check.MANIFEST, "problem", what, remedy, len(unknown))
        return None
    return library


def other_versions(manifest: Manifest) -> list[str]:
    """The sources of problems and draws with which the sweep ran, where they are not ours."""
    ours = package_versions()
    ran = {(name, run[name]) for run in manifest.versions for name in SOURCES if name in run}
    return sorted(f"{name} {version}" for name, version in ran if version != ours[name])


def _load(folder: Path, name: str) -> Manifest | None:
    try:
        return Manifest.load(folder, name) if (folder / name).is_file() else None
    except (UnreadableManifestError, RecursionError):
        return None


def _contradictions(manifest: Manifest) -> Iterator[str]:
    sweep, spec = manifest.settings, manifest.settings.problems
    names = [p.name for p in manifest.problems] + [d.name for d in manifest.domains]
    if not names or len(set(names)) < len(names) or (manifest.problems and manifest.domains):
        yield "the problems are none, or doubled"
    if {d.name for d in manifest.domains} != {d.name for d in sweep.domains or ()}:
        yield "the domains are not those of the settings"
    if spec.names and len(manifest.problems) > len(spec.names):
        yield "there are more problems than the settings name"
    if sweep.repetitions * len(sweep.arms) * len(names) > MOST_TRIALS:
        yield f"there are more than {MOST_TRIALS:,} trials"
    budgets = [problem.dimension * spec.budget_factor for problem in manifest.problems]
    if sweep.repetitions * len(sweep.arms) * sum(budgets) > MOST_EVALUATIONS:
        yield f"there are more than {MOST_EVALUATIONS:,} evaluations"
    if len(manifest.seeds) < sweep.repetitions:
        yield f"there are {len(manifest.seeds)} seeds for {sweep.repetitions} repetitions"
    for repetition, seed in enumerate(manifest.seeds):
        if seed != (due := run_seed(sweep.seed, repetition)):
            yield f"repetition {repetition} has the seed {seed}, not {due}"
    for arm in sweep.arms:
        if arm.name not in manifest.arms:
            yield f"the settings' arm {arm.name!r} is not among the arms"
        elif manifest.problems and (solver := manifest.arms[arm.name].solver) != arm.solver:
            yield f"arm {arm.name!r} is both {arm.solver!r} and {solver!r}"
    if not plugins.is_reference(spec.library) and spec.library not in BUILT_IN:
        yield f"the library {spec.library!r} is unknown"
    if unknown := set(spec.features) - set(STAGES):
        yield f"the feature {min(unknown)!r} is unknown"
    for problem in manifest.problems:
        if problem.dimension < 1:
            yield f"problem {problem.name!r} has {problem.dimension} variables"
