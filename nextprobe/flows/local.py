"""A web server in a child process, on the loopback interface."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from tempfile import TemporaryFile
from typing import Self

import httpx

from nextprobe.core.process import Child

HOST = "127.0.0.1"
# Without compiled bytecode, a server's imports can take minutes.
START_SECONDS = 600


class LocalServer:
    """Starts in the background, and ends when its `with` block does."""

    def __init__(
        self,
        target: str,
        *arguments: object,
        port: int,
        environment: Mapping[str, str],
        inherit: Sequence[int] = (),
    ) -> None:
        self.url = f"http://{HOST}:{port}"
        self._log = TemporaryFile()  # noqa: SIM115
        self._child = Child(
            target, *map(str, arguments), environment=environment, inherit=inherit, output=self._log
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._child.kill()
        self._log.close()

    def wait_until_ready(self, health: str) -> None:
        """Return once it answers at this path."""
        deadline = time.monotonic() + START_SECONDS
        with httpx.Client(trust_env=False, timeout=1) as client:
            while self._child.ending() is None and time.monotonic() < deadline:
                with suppress(httpx.TransportError):
                    if client.get(self.url + health).is_success:
                        return
                time.sleep(0.05)
        raise self._failure("did not start")

    def serve_forever(self) -> None:
        """Wait for an interrupt. A server that ends by itself has failed."""
        self._child.process.wait()
        raise self._failure("stopped")

    def _failure(self, what: str) -> ChildProcessError:
        self._log.seek(0)
        last_line = self._log.read().decode(errors="replace").strip().rpartition("\n")[2]
        return ChildProcessError(f"The server at {self.url} {what}: {last_line}")
