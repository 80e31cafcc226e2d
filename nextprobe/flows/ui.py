"""MLflow's pages on the stored sweeps."""

import os
from collections.abc import Callable

from nextprobe.core.errors import InputError
from nextprobe.core.files import home
from nextprobe.core.telemetry import apply_defaults
from nextprobe.flows.local import HOST, Service, free_port, watch


def show_mlflow(port: int, announce: Callable[[str], None]) -> None:
    """Announce the sweeps' address. Unless MLflow runs elsewhere, serve it until interrupted."""
    apply_defaults()
    from nextprobe.core import tracking

    if not os.environ.get("MLFLOW_TRACKING_URI") and not tracking.local_database().exists():
        raise InputError(
            f"There are no sweeps in {tracking.local_database().parent}. Run `nextprobe sweep` "
            "first, or go to the folder where you ran it."
        )
    uri = tracking.tracking_uri()
    if address := tracking.web_address(uri):
        announce(address)
        return
    with mlflow_server(uri, free_port(port, "--port")) as server:
        page = tracking.experiment_page(uri)
        server.wait_until_ready("/health")
        announce(server.url + page)
        watch(server)


def mlflow_server(store: str, port: int) -> Service:
    """Start MLflow on a database, without waiting for it."""
    environment = {
        # The store's address may hold a password, so it stays off the command line.
        "MLFLOW_BACKEND_STORE_URI": store,
        "MLFLOW_DEFAULT_ARTIFACT_ROOT": (home() / "artifacts").as_uri(),
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    return Service("MLflow", f"{__name__}:serve", port, port=port, environment=environment)


def serve(port: str) -> None:
    """What the server's process runs."""
    from mlflow.cli import cli

    cli(["server", "--host", HOST, "--port", port, "--workers", "1", "--no-serve-artifacts"])
