"""Run the flows from a terminal, with all that is slow to start starting side by side.

Imports are late on purpose: each overlaps with a process that was started before it.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

from nextprobe.core.errors import InputError
from nextprobe.core.telemetry import apply_defaults
from nextprobe.flows.server import embedded_server
from nextprobe.tasks.setup.settings import Sweep

if TYPE_CHECKING:
    from nextprobe.tasks.reporting.views import Outcome


def launch_sweep(
    settings: Sweep, out: str | None, folders: list[str], workers: int | None, **options: Any
) -> "Outcome":
    """Run a sweep against the server at PREFECT_API_URL, or else an embedded one."""
    # Keys from that server must be in the environment before the workers start.
    may_load_keys = os.environ.get("PREFECT_API_URL") and settings.models()
    with _prefect() as run, ExitStack() as stack:
        from nextprobe.tasks.dispatch import planning
        from nextprobe.tasks.dispatch.pool import pool_for, pool_size
        from nextprobe.tasks.storage.location import is_remote, locate

        manifest = planning.plan(settings, folders)
        address = planning.address_for(manifest, out)
        folder = locate(address).folder
        if not is_remote(address):
            planning.continuing(manifest, folder)
        if not (settings.dask or may_load_keys):
            count = pool_size(settings, workers, len(manifest.trials()))
            stack.enter_context(pool_for(folder).running(count))

        from nextprobe.core.tracking import tracking_uri
        from nextprobe.flows.sweep import sweep

        tracking_uri()
        return run(lambda: sweep(settings, address, folders, workers, **options))


def launch_report(folder: str, **options: Any) -> "Outcome":
    """The same for a report."""
    with _prefect() as run:
        from nextprobe.tasks.reporting.previous import require_sweep

        require_sweep(folder)
        from nextprobe.flows.report import report

        return run(lambda: report(folder, **options))


@contextmanager
def _prefect() -> Iterator[Callable[[Callable[[], "Outcome"]], "Outcome"]]:
    """Yield what calls a flow once its server is up."""
    apply_defaults()
    with ExitStack() as stack:
        is_given = os.environ.get("PREFECT_API_URL")
        server = None if is_given else stack.enter_context(embedded_server())

        def run(flow: Callable[[], "Outcome"]) -> "Outcome":
            from nextprobe.flows.report import Flagged

            if server:
                server.wait_until_ready("/api/health")
                stack.callback(_flush_events)
            else:
                _require_server()
            try:
                return flow()
            except Flagged as flagged:
                assert flagged.outcome
                return flagged.outcome

        yield run


def _flush_events() -> None:
    """Send what is queued while the server lives; at exit Prefect would retry for a minute."""
    from prefect.events.worker import EventsWorker

    EventsWorker.drain_all(timeout=10)


def _require_server() -> None:
    from prefect import get_client

    with get_client(sync_client=True) as client:
        if error := client.api_healthcheck():
            raise InputError(
                f"No Prefect server answers at PREFECT_API_URL ({type(error).__name__}). "
                "Start it, or unset the variable to use an embedded one."
            )
