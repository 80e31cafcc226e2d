"""The manifest against its copy and itself."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from nextprobe.core.errors import InputError
from nextprobe.evaluators.features import run_seed
from nextprobe.tasks.findings import RUN_AGAIN, Check, Findings
from nextprobe.tasks.setup.manifest import COPY, FILE, Manifest, UnreadableManifestError
from nextprobe.tasks.storage.store import Store
from nextprobe.tasks.suites import suite_of

RESTORE = f"{RUN_AGAIN}, which restores it from {COPY}"
REPLACE = f"Restore {FILE} from a backup, or run the sweep into a new folder"


def read_manifest(store: Store, found: Findings) -> Manifest | None:
    """The manifest, if the records can be held against it."""
    found.begin(Check.MANIFEST)
    folder = store.folder
    manifest, copy = _load(folder, FILE), _load(folder, COPY)
    if manifest is None:
        if copy is None and not store.files():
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
        found.fault(Check.MANIFEST, "edited", what, RESTORE)
    if (manifest := copy or manifest) is None:
        return None
    if contradiction := next(_contradictions(manifest), None):
        found.fault(Check.MANIFEST, "contradiction", f"In {FILE}, {contradiction}", REPLACE)
        return None
    return manifest


def _load(folder: Path, name: str) -> Manifest | None:
    with suppress(UnreadableManifestError):
        return Manifest.load(folder, name) if (folder / name).is_file() else None
    return None


def _contradictions(manifest: Manifest) -> Iterator[str]:
    """Each test may rely on those before it."""
    sweep, budgets = manifest.settings, manifest.budgets()
    if not budgets or len(budgets) < len(manifest.problems) + len(manifest.domains):
        yield "the problems are none, or doubled"
    if budgets.keys() != suite_of(manifest).definitions().keys():
        yield f"the problems are not the settings' {sweep.table}"
    if (least := min(budgets.values())) < 1:
        yield f"a problem has a budget of {least}"
    if excess := manifest.excess():
        yield excess
    if len(manifest.seeds) < sweep.repetitions:
        yield f"there are {len(manifest.seeds)} seeds for {sweep.repetitions} repetitions"
    for repetition, seed in enumerate(manifest.seeds):
        if seed != (due := run_seed(sweep.seed, repetition)):
            yield f"repetition {repetition} has the seed {seed}, not {due}"
    for arm in sweep.arms:
        if arm.name not in manifest.arms:
            yield f"the settings' arm {arm.name!r} is not among the arms"
    yield from suite_of(manifest).contradictions()
