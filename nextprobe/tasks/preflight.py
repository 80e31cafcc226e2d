"""Before a sweep's first trial, make sure that its models answer."""

from pathlib import Path

from nextprobe.core.errors import InputError
from nextprobe.core.model.errors import ModelError
from nextprobe.solvers.numeric.agent.toolbox import Toolbox
from nextprobe.tasks.manifest import Manifest
from nextprobe.tasks.schedule import Schedule
from nextprobe.tasks.settings import BUILT_IN_HARNESS, Arm
from nextprobe.tasks.store import Store


def check_agents(manifest: Manifest, folder: Path) -> None:
    """One small call for each agent arm that has trials to run. A finished one needs no key."""
    if agents := [arm for arm in manifest.settings.arms if arm.model]:
        waiting = {
            trial.arm for trial in Schedule(manifest, Store(folder).summaries(), 1).waiting()
        }
        for arm in agents:
            if arm.name in waiting:
                _check(arm)


def _check(arm: Arm) -> None:
    try:
        if arm.harness == BUILT_IN_HARNESS:
            from nextprobe.core.model import client

            client.check(arm.to_model(), Toolbox(arm.to_agent()).specifications())
        else:
            from nextprobe.tasks import harness

            harness.check(arm)
    except ModelError as error:
        raise error.at_outset(f"Arm {arm.name!r}") from None
    except InputError as error:
        raise InputError(f"Arm {arm.name!r}: {error}") from None
