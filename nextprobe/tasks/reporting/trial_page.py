"""`nextprobe show`: one trial of a sweep, or a single run."""

from pathlib import Path
from typing import Any

from nextprobe.core.errors import InputError
from nextprobe.core.names import choose
from nextprobe.jobs.viewing.outputs import show_run
from nextprobe.tasks.setup.manifest import FILE, Manifest, Trial
from nextprobe.tasks.suites import suite_of


def show_folder(
    run: Path, arm: str | None, problem: str | None, repetition: int | None, csv: Path | None
) -> dict[str, Any]:
    """Show a trial of the sweep in a folder, by default of its first arm; or else its one run."""
    if not ((folder := run.resolve()) / FILE).is_file():
        if (problem, arm, repetition) != (None, None, None):
            raise InputError(f"{run} holds no sweep. Give a sweep's folder, or name no trial.")
        return show_run(run, csv)
    first, *others = (manifest := Manifest.load(folder)).budgets()
    if problem is None and others:
        raise InputError(f"This is a sweep; choose one of its trials, as in --problem {first}.")
    arm = choose("arm", arm or manifest.settings.arms[0].name, manifest.arms)
    problem = choose("problem", problem or first, [first, *others])
    return suite_of(manifest).show(folder, Trial(arm, problem, repetition or 0), csv)
