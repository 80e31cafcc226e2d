"""Before a sweep's first trial, make sure that its models answer."""

from contextlib import suppress
from pathlib import Path

from nextprobe.core.errors import InputError
from nextprobe.core.model.errors import ModelError
from nextprobe.tasks.dispatch.schedule import Schedule
from nextprobe.tasks.setup.manifest import Manifest
from nextprobe.tasks.storage.store import DamagedError, Store
from nextprobe.tasks.suites import suite_of


def check_agents(manifest: Manifest, folder: Path) -> None:
    """One small call of each model that has trials to run. A finished arm needs no key."""
    if not manifest.settings.models():
        return
    summaries = []
    with suppress(DamagedError):  # It is mended later, and its trials may have to run.
        summaries = Store(folder).summaries()
    waiting = {trial.arm for trial in Schedule(manifest, summaries).waiting()}
    arms = [arm for arm in manifest.settings.arms if arm.name in waiting]
    for caller, probe in suite_of(manifest).probes(arms) if arms else ():
        try:
            probe()
        except ModelError as error:
            raise error.at_outset(caller) from None
        except InputError as error:
            raise InputError(f"{caller}: {error}") from None
