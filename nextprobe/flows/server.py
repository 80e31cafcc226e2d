"""A Prefect server for the length of one sweep, for when none is configured.

Its database is thrown away, since a sweep resumes from its own folder. That spares it the
migrations, which take longer than all the rest of its start, and any clash with another sweep.
"""

import asyncio
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import TemporaryDirectory

from nextprobe.flows.local import HOST, LOGIN, SERVERS_LOGIN, LocalServer, avoid_proxies, new_login

SERVER_SETTINGS = {
    "PREFECT_SERVER_DATABASE_MIGRATE_ON_START": "false",
    "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
    "PREFECT_SERVER_UI_ENABLED": "false",
    # With no pages and no automations, nothing reads events, or task runs as they happen.
    "PREFECT_SERVER_SERVICES_EVENT_PERSISTER_ENABLED": "false",
    "PREFECT_SERVER_SERVICES_TRIGGERS_ENABLED": "false",
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_BATCH_SIZE": "500",
}


@contextmanager
def embedded_server() -> Iterator[LocalServer]:
    """Start a server without waiting for it, and point a Prefect not yet imported at it."""
    with TemporaryDirectory(prefix="nextprobe-prefect-") as directory:
        # A home of its own keeps the user's Prefect profiles and database out of it.
        os.environ["PREFECT_HOME"] = directory
        os.environ[LOGIN] = login = new_login()
        database = f"sqlite+aiosqlite:///{directory}/prefect.db"
        own = {"PREFECT_SERVER_DATABASE_CONNECTION_URL": database, SERVERS_LOGIN: login}
        with socket.create_server((HOST, 0)) as listener:
            server = LocalServer(
                "Prefect",
                f"{__name__}:serve",
                listener.fileno(),
                port=listener.getsockname()[1],
                environment=SERVER_SETTINGS | own,
                inherit=[listener.fileno()],
            )
        avoid_proxies()
        os.environ["PREFECT_LOGGING_TO_API_ENABLED"] = "false"
        os.environ["PREFECT_API_URL"] = f"{server.url}/api"
        with server:
            yield server


def serve(descriptor: str) -> None:
    """What the server's process runs."""
    import uvicorn
    from prefect.server.api.server import create_app
    from prefect.server.database import provide_database_interface
    from sqlalchemy.schema import CreateIndex, CreateTable

    async def run() -> None:
        database = provide_database_interface()
        async with (await database.engine()).begin() as connection:
            for table in database.Base.metadata.tables.values():
                await connection.execute(CreateTable(table))
                # Upserts need the unique indexes. Of the others, some share a name.
                for index in table.indexes:
                    if index.unique:
                        await connection.execute(CreateIndex(index))
        config = uvicorn.Config(create_app(ephemeral=True, final=True), log_level="error")
        await uvicorn.Server(config).serve([socket.socket(fileno=int(descriptor))])

    asyncio.run(run())
