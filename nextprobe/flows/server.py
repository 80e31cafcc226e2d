"""A Prefect server in a child process."""

import asyncio
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import TemporaryDirectory

from nextprobe.flows.local import HOST, LOGIN, SERVERS_LOGIN, Service, avoid_proxies, new_login

EPHEMERAL_SETTINGS = {
    "PREFECT_SERVER_DATABASE_MIGRATE_ON_START": "false",
    "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
    "PREFECT_SERVER_UI_ENABLED": "false",
    # With no pages and no automations, nothing reads events, or task runs as they happen.
    "PREFECT_SERVER_SERVICES_EVENT_PERSISTER_ENABLED": "false",
    "PREFECT_SERVER_SERVICES_TRIGGERS_ENABLED": "false",
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_BATCH_SIZE": "500",
}


@contextmanager
def embedded_server() -> Iterator[Service]:
    """Start a server without waiting for it, and point a Prefect not yet imported at it.

    Its database is thrown away, since a sweep resumes from its own folder. That spares it the
    migrations, which take longer than all the rest of its start, and any clash with another sweep.
    """
    with TemporaryDirectory(prefix="nextprobe-prefect-") as directory:
        # A home of its own keeps the user's Prefect profiles and database out of it.
        os.environ["PREFECT_HOME"] = directory
        os.environ[LOGIN] = login = new_login()
        database = f"sqlite+aiosqlite:///{directory}/prefect.db"
        own = {"PREFECT_SERVER_DATABASE_CONNECTION_URL": database, SERVERS_LOGIN: login}
        listener = socket.create_server((HOST, 0))
        server = prefect_server(listener, EPHEMERAL_SETTINGS | own, is_ephemeral=True)
        avoid_proxies()
        os.environ["PREFECT_LOGGING_TO_API_ENABLED"] = "false"
        os.environ["PREFECT_API_URL"] = f"{server.url}/api"
        with server:
            yield server


def prefect_server(
    listener: socket.socket, settings: dict[str, str], is_ephemeral: bool
) -> Service:
    """Start a server, which takes over the listener."""
    with listener:
        port, inherit = listener.getsockname()[1], [listener.fileno()]
        call = f"{__name__}:serve", listener.fileno(), is_ephemeral
        return Service("Prefect", *call, port=port, environment=settings, inherit=inherit)


def serve(descriptor: str, is_ephemeral: str) -> None:
    """What the server's process runs."""
    import uvicorn
    from prefect.server.api.server import create_app
    from prefect.server.database import provide_database_interface
    from sqlalchemy.schema import CreateIndex, CreateTable

    async def create_tables() -> None:
        database = provide_database_interface()
        async with (await database.engine()).begin() as connection:
            for table in database.Base.metadata.tables.values():
                await connection.execute(CreateTable(table))
                # Upserts need the unique indexes. Of the others, some share a name.
                for index in table.indexes:
                    if index.unique:
                        await connection.execute(CreateIndex(index))

    async def run() -> None:
        if ephemeral := is_ephemeral == "True":
            await create_tables()
        config = uvicorn.Config(create_app(ephemeral=ephemeral, final=True), log_level="error")
        await uvicorn.Server(config).serve([socket.socket(fileno=int(descriptor))])

    asyncio.run(run())
