"""Prefect's process pool, and a worker for it whose runs end with it."""

import asyncio
import shlex
import sys
from contextlib import suppress
from typing import Any

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas import filters
from prefect.client.schemas.actions import WorkPoolCreate
from prefect.client.schemas.objects import StateType
from prefect.exceptions import ObjectAlreadyExists, ObjectNotFound
from prefect.states import Crashed
from prefect.workers.process import ProcessJobConfiguration, ProcessWorker

from nextprobe.core.errors import InputError

REFUSED_IN_NAMES = "/%&><"
# A sweep takes every core.
RUNS_AT_ONCE = 1


def check_name(kind: str, name: str) -> None:
    """Refuse a name that Prefect would, or that cannot stand in its addresses."""
    if refused := [character for character in name if character in REFUSED_IN_NAMES + "?#"]:
        raise InputError(f"Prefect takes no {refused[0]!r} in a {kind}'s name; rename {name!r}.")
    if not name.strip("\"'. ") or not name.isprintable():
        raise InputError(f"{name!r} cannot be a {kind}'s name in Prefect; choose another.")
    if kind == "pool" and name.lower().startswith("prefect"):
        raise InputError("Prefect keeps pool names that start with 'prefect'; choose another.")


def ensure_pool(client: SyncPrefectClient, name: str) -> None:
    """Create a process pool, unless there is one of this name."""
    try:
        kind = client.read_work_pool(name).type
    except ObjectNotFound:
        kind, template = ProcessWorker.type, ProcessWorker.get_default_base_job_template()
        with suppress(ObjectAlreadyExists):
            client.create_work_pool(
                WorkPoolCreate(name=name, type=kind, base_job_template=template)
            )
    if kind != ProcessWorker.type:
        raise InputError(
            f"The pool {name!r} is of type {kind!r}, and nextprobe needs a process pool. "
            "Give another --pool."
        )


def mark_lost_runs(client: SyncPrefectClient, pool: str) -> None:
    """Runs that were stopped together with their server would show as running for ever."""
    unfinished = filters.FlowRunFilterStateType(
        any_=[StateType.PENDING, StateType.RUNNING, StateType.CANCELLING]
    )
    for run in client.read_flow_runs(
        work_pool_filter=filters.WorkPoolFilter(name=filters.WorkPoolFilterName(any_=[pool])),
        flow_run_filter=filters.FlowRunFilter(state=filters.FlowRunFilterState(type=unfinished)),
    ):
        state: Any = Crashed(message="Stopped with `nextprobe up`. Retry the run to resume it.")
        client.set_flow_run_state(run.id, state, force=True)


class _Job(ProcessJobConfiguration):
    def prepare_for_flow_run(self, *arguments: Any, **keywords: Any) -> None:
        # Given no command, Prefect puts a run in a session of its own, which outlives a kill.
        self.command = self.command or shlex.join([sys.executable, "-m", "prefect.engine"])
        super().prepare_for_flow_run(*arguments, **keywords)


def work(pool: str) -> None:
    """What the worker's process runs."""
    worker = ProcessWorker(pool, name="nextprobe-up", limit=RUNS_AT_ONCE)
    worker.job_configuration = _Job
    asyncio.run(worker.start())
