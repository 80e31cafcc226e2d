"""One trial's web server, for its harness alone."""

import secrets
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from starlette.routing import Route

from nextprobe.solvers.agent.harness.relay import Relay
from nextprobe.solvers.agent.harness.server import ToolServer

HOST = "127.0.0.1"


@contextmanager
def listening(tools: ToolServer, relay: Relay, path: str) -> Iterator[tuple[int, str, str]]:
    """Serve in a thread, and give the port, the tools' address and the model's base URL. A secret
    in both keeps the machine's other users from the budget and the key."""
    secret = secrets.token_hex(16)
    app = tools.mcp.streamable_http_app(
        streamable_http_path=f"/{secret}/tools",
        stateless_http=True,
        json_response=True,
        custom_starlette_routes=[Route(f"/{secret}{path}", relay.forward, methods=["POST"])],
    )
    # What still waits at the end has lost its client: it is cancelled, and that is not news.
    config = uvicorn.Config(app, log_config=None, log_level="critical", timeout_graceful_shutdown=0)
    server = uvicorn.Server(config)
    with socket.create_server((HOST, 0)) as listener:
        port = listener.getsockname()[1]
        url = f"http://{HOST}:{port}/{secret}"
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        thread.start()
        try:
            yield port, f"{url}/tools", url
        finally:
            server.should_exit = True
            thread.join()
