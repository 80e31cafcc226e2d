"""Before a sweep's first trial, make sure that its models answer."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from nextprobe.core.errors import InputError
from nextprobe.core.model.errors import ModelError
from nextprobe.solvers.agent.keys import AgentKeys
from nextprobe.solvers.agent.toolbox import Toolbox
from nextprobe.tasks.dispatch.schedule import Schedule
from nextprobe.tasks.setup.manifest import Manifest
from nextprobe.tasks.setup.settings import BUILT_IN_HARNESS, Arm
from nextprobe.tasks.storage.store import DamagedError, Store


def check_agents(manifest: Manifest, folder: Path) -> None:
    """One small call for each agent arm that has trials to run. A finished one needs no key."""
    if agents := [arm for arm in manifest.settings.arms if arm.model]:
        summaries = []
        with suppress(DamagedError):  # It is mended later, and its trials may have to run.
            summaries = Store(folder).summaries()
        waiting = {trial.arm for trial in Schedule(manifest, summaries).waiting()}
        for arm in agents:
            if arm.name in waiting and manifest.domains:
                _check_model(f"Arm {arm.name!r}", arm)
            elif arm.name in waiting:
                _check(arm)
        for domain in manifest.settings.domains or ():
            if domain.model and waiting:
                _check_model(f"Domain {domain.name!r}", domain.model)


def _check_model(subject: str, keys: AgentKeys) -> None:
    from nextprobe.core.model import client

    with _explained(subject):
        client.check(keys.to_model())


def _check(arm: Arm) -> None:
    with _explained(f"Arm {arm.name!r}"):
        if arm.harness == BUILT_IN_HARNESS:
            from nextprobe.core.model import client

            client.check(arm.to_model(), Toolbox(arm.to_agent()).specifications())
        else:
            from nextprobe.tasks.trials import harness

            harness.check(arm)


@contextmanager
def _explained(subject: str) -> Iterator[None]:
    try:
        yield
    except ModelError as error:
        raise error.at_outset(subject) from None
    except InputError as error:
        raise InputError(f"{subject}: {error}") from None
