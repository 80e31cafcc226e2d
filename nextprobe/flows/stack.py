"""A lasting Prefect server, a worker and MLflow on the loopback interface.

Imports are late on purpose: Prefect reads its settings when it is imported.
"""

import os
import socket
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import filelock

from nextprobe.core.errors import InputError
from nextprobe.core.files import home
from nextprobe.core.telemetry import apply_defaults
from nextprobe.flows.local import (
    HOST,
    LOGIN,
    SERVERS_LOGIN,
    Background,
    LocalServer,
    avoid_proxies,
    listen,
    new_login,
    watch,
)
from nextprobe.flows.ui import mlflow_server

Announce = Callable[[dict[str, str], dict[str, str]], None]


def run_stack(prefect_port: int, mlflow_port: int, pool: str, announce: Announce) -> None:
    """Announce the pages and the variables that lead to them, and run until interrupted."""
    with ExitStack() as stack:
        listener = stack.enter_context(listen(prefect_port, "--prefect-port"))
        with listen(mlflow_port, "--mlflow-port") as probe:
            mlflow_port = probe.getsockname()[1]
        state = home() / "prefect"
        _point_at(f"http://{HOST}:{listener.getsockname()[1]}", state)
        # Whoever reaches Prefect can run code on its worker, and every local user reaches it.
        given = os.environ.get(SERVERS_LOGIN)
        os.environ[LOGIN] = os.environ[SERVERS_LOGIN] = given or _login(state / "login")

        from nextprobe.flows import work_pool

        work_pool.check_name("pool", pool)
        stack.enter_context(_only_one(state))
        prefect = stack.enter_context(_prefect_server(listener, state))

        from prefect import get_client

        from nextprobe.core.tracking import tracking_uri
        from nextprobe.tasks.reporting.tracking import experiment_page

        store = tracking_uri()
        page = experiment_page(store)
        mlflow = stack.enter_context(mlflow_server(store, mlflow_port))
        os.environ["MLFLOW_TRACKING_URI"] = mlflow.url
        prefect.wait_until_ready("/api/health")
        (state / "started").touch()
        with get_client(sync_client=True) as client:
            work_pool.ensure_pool(client, pool)
            work_pool.mark_lost_runs(client, pool)
        worker = stack.enter_context(
            Background("The worker", f"{work_pool.__name__}:work", pool, environment={})
        )
        mlflow.wait_until_ready("/health")
        shared = ["PREFECT_API_URL", "MLFLOW_TRACKING_URI", "NEXTPROBE_HOME"]
        shared += [LOGIN] * (not given)  # A password of the user's own is not shown.
        announce(
            {"Prefect": prefect.url, "MLflow": mlflow.url + page},
            {name: os.environ[name] for name in shared},
        )
        watch(prefect, mlflow, worker)


def _point_at(prefect: str, state: Path) -> None:
    apply_defaults()
    avoid_proxies()
    os.environ.pop("MLFLOW_TRACKING_URI", None)
    os.environ.setdefault("PREFECT_WORKER_QUERY_SECONDS", "2")
    state.mkdir(parents=True, exist_ok=True)
    state.chmod(0o700)  # Its database holds the Secrets, and the key that they are encrypted with.
    os.environ.update(
        NEXTPROBE_HOME=str(home()), PREFECT_HOME=str(state), PREFECT_API_URL=f"{prefect}/api"
    )


def _login(path: Path) -> str:
    """A random password, made once and kept where only this user can read it."""
    path.touch(0o600)
    if not (login := path.read_text(encoding="utf-8").strip()):
        path.write_text(login := new_login(), encoding="utf-8")
    return login


@contextmanager
def _only_one(state: Path) -> Iterator[None]:
    try:
        held = filelock.FileLock(state / "up.lock").acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(
            f"`nextprobe up` is already running on {home()}. Use that one, or stop it."
        ) from None
    with held:
        yield


def _prefect_server(listener: socket.socket, state: Path) -> LocalServer:
    if not (state / "started").exists():
        # A first migration that was cut off cannot be carried on.
        for part in state.glob("prefect.db*"):
            part.unlink()
    environment = {
        # Whatever name or tunnel the pages are reached by, the API is beside them.
        "PREFECT_SERVER_UI_API_URL": "/api",
        # By default the pages are unpacked inside the installed package, which may be read-only.
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(state / "ui"),
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
        # By default any web page that the user opens could start runs.
        "PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS": os.environ["PREFECT_API_URL"][: -len("/api")],
    }
    with listener:
        return LocalServer(
            "Prefect",
            f"{__name__}:serve",
            listener.fileno(),
            port=listener.getsockname()[1],
            environment=environment,
            inherit=[listener.fileno()],
        )


def serve(descriptor: str) -> None:
    """What the Prefect server's process runs."""
    import uvicorn
    from prefect.server.api.server import create_app

    config = uvicorn.Config(create_app(final=True), log_level="error")
    uvicorn.Server(config).run([socket.socket(fileno=int(descriptor))])
