"""Services in child processes, on the loopback interface."""

import os
import secrets
import socket
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from tempfile import TemporaryFile
from typing import NoReturn, Self

import httpx

from nextprobe.core.errors import InputError
from nextprobe.core.excerpts import both_ends
from nextprobe.core.process import Child

HOST = "127.0.0.1"
LOGIN, SERVERS_LOGIN = "PREFECT_API_AUTH_STRING", "PREFECT_SERVER_API_AUTH_STRING"
# Without compiled bytecode, a server's imports can take minutes.
START_SECONDS = 600


class Service:
    """Starts in the background, and ends when its `with` block does. A web server has a `port`."""

    def __init__(
        self,
        title: str,
        target: str,
        *arguments: object,
        environment: Mapping[str, str],
        port: int = 0,
        inherit: Sequence[int] = (),
    ) -> None:
        self.url = f"http://{HOST}:{port}"
        self._title = f"{title} at {self.url}" if port else title
        self._log = TemporaryFile()  # noqa: SIM115
        self._child = Child(
            target, *map(str, arguments), environment=environment, inherit=inherit, output=self._log
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._child.kill()
        self._log.close()

    def check(self) -> None:
        """A service that ends by itself has failed."""
        if ending := self._child.ending():
            last_line = both_ends(self._log, 8000).strip().rpartition("\n")[2]
            # What it wrote before a signal says nothing about the signal.
            cause = f": {last_line}" if last_line and ending.startswith("status") else "."
            raise ChildProcessError(f"{self._title} stopped with {ending}{cause}")

    def wait_until_ready(self, health: str) -> None:
        """Return once it answers at this path."""
        deadline = time.monotonic() + START_SECONDS
        with httpx.Client(trust_env=False, timeout=1) as client:
            while time.monotonic() < deadline:
                self.check()
                with suppress(httpx.TransportError):
                    if client.get(self.url + health).is_success:
                        return
                time.sleep(0.05)
        raise ChildProcessError(f"{self._title} did not start in {START_SECONDS} s.")


def watch(*services: Service) -> NoReturn:
    """Wait for an interrupt, or for one of them to fail."""
    while True:
        for service in services:
            service.check()
        time.sleep(0.2)


def listen(port: int, option: str) -> socket.socket:
    """Take the port that this command-line option gave; 0 is any free one."""
    try:
        return socket.create_server((HOST, port))
    except OSError as error:
        reason = os.strerror(error.errno or 0)
        raise InputError(
            f"Cannot listen on port {port} ({reason}). Give another {option}."
        ) from None


def free_port(port: int, option: str) -> int:
    """The same, for a server that takes the port itself."""
    with listen(port, option) as probe:
        return int(probe.getsockname()[1])


def new_login() -> str:
    """A name and a random password for a Prefect server, which every local user can reach."""
    return f"nextprobe:{secrets.token_hex(16)}"


def avoid_proxies() -> None:
    """Have this process and its children reach the loopback interface directly."""
    unproxied = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
    os.environ["no_proxy"] = f"{unproxied},{HOST}" if unproxied else HOST
