"""The near side of one sandboxed process. Nothing that it sends is trusted."""

import inspect
import json
import os
import select
import socket
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import IO, Any, NoReturn, Self

from nextprobe.core.child.guest import LONGEST_QUESTION, plain
from nextprobe.core.child.linux import libc
from nextprobe.core.excerpts import both_ends, clip

LONGEST_MESSAGE = 64_000_000
SHOWN_OUTPUT = 20_000


class SandboxFailure(Exception):
    """The code raised an exception, crashed or passed a limit. The message says which."""


class Denied(Exception):
    """Raised by a function that sandboxed code calls back, to refuse that call. The code gets a
    RuntimeError with the same message."""


_encode = json.JSONEncoder(default=plain, separators=(",", ":")).encode


class Process:
    """Its calls share its state and its time limit. `seconds` is the time it has taken, without
    that of the functions it called back. `end` kills it, and gives the cause of an early death."""

    def __init__(
        self,
        channel: socket.socket,
        output: IO[bytes],
        limits: tuple[float, int],
        end: Callable[[str], str],
    ) -> None:
        self._channel, self._output, self._end = channel, output, end
        self._time_limit, self._output_limit = limits
        self._received, self._failure, self._printed = bytearray(), "", ""
        self.seconds = 0.0

    @property
    def output(self) -> str:
        """The start and the end of what it has printed."""
        return self._printed if self._output.closed else both_ends(self._output, SHOWN_OUTPUT)

    def load(self, code: str, name: str = "candidate.py") -> Self:
        """Run Python source, which tracebacks call `name`. What it defines joins what was loaded
        before."""
        self._request(["load", code, [name], []], ())
        return self

    def call(self, function: str, *arguments: Any) -> Any:
        """Call a function of the loaded code. Arguments and result are what JSON can hold, and
        arrays become lists. An argument that is a function is called back in this process."""
        places = [place for place, argument in enumerate(arguments) if callable(argument)]
        given = [None if callable(x) else x for x in arguments] if places else arguments
        return self._request(["call", function, given, places], arguments)

    @contextmanager
    def questions(self, function: str) -> Iterator[Callable[[bytes], int]]:
        """For very many small calls, at a fraction of the cost of `call`. The function takes 1 to
        512 bytes, and returns a whole number from 0 to 255. Make no other call meanwhile. An
        exception that leaves the block ends the process."""
        with ExitStack() as stack:
            self._request(["questions", function, [stack.enter_context(one_core())], []], ())
            (their_in, out), (back, their_out) = os.pipe(), os.pipe()
            for end in (their_in, back, their_out):
                stack.callback(os.close, end)
            writer = stack.enter_context(os.fdopen(out, "wb", buffering=0))
            os.set_blocking(out, False)
            with suppress(OSError):  # If it has died, the first question finds that out.
                socket.send_fds(self._channel, [b"p"], [their_in, their_out])
            waiting = select.poll()
            for source in (back, self._channel):
                waiting.register(source, select.POLLIN)
            poll, clock, limit = waiting.poll, time.monotonic, self._time_limit
            answered = [(back, select.POLLIN)]

            def ask(question: bytes) -> int:
                if self._failure:
                    raise SandboxFailure(self._failure)
                if not 0 < len(question) <= LONGEST_QUESTION:
                    raise ValueError(f"A question has 1 to {LONGEST_QUESTION} bytes.")
                began = clock()
                try:
                    os.write(out, question)
                except BlockingIOError:  # It answers without reading.
                    self._fail("garbled")
                ready = poll(min(max(limit - self.seconds, 0) * 1000, 2e9))
                self.seconds += clock() - began
                if not ready or self.seconds > limit:
                    self._fail("time")
                if ready != answered:  # The channel has a traceback, or has closed.
                    self._request(None, ())
                    self._fail("garbled")
                if len(answer := os.read(back, 2)) != 1:
                    self._fail("garbled")
                return answer[0]

            try:
                yield ask
            except BaseException:
                self.close()
                raise
            writer.close()
            self._request(None, ())

    def interrupt(self) -> None:
        """From another thread: make the call under way fail."""
        with suppress(OSError):
            self._channel.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        """End it and all that it has started."""
        self._failure = self._failure or self._end("") or "The process has been closed."
        self._printed = self.output

    def _request(self, message: list[Any] | None, arguments: Sequence[Any]) -> Any:
        """With no message, it awaits the end of a request that is under way."""
        if self._failure:
            raise SandboxFailure(self._failure)
        while True:
            match self._exchange(message):
                case ["value", value]:
                    if os.fstat(self._output.fileno()).st_size > self._output_limit:
                        self._fail("output")
                    return value
                case ["error", str(text)]:
                    raise SandboxFailure(clip(text.strip(), SHOWN_OUTPUT))
                case ["back", [int(k), list(given), dict(named)]] if 0 <= k < len(arguments):
                    message = _call_back(arguments[k], given, named)
                case _:
                    self._fail("garbled")

    def _exchange(self, message: list[Any] | None) -> Any:
        line = b"" if message is None else _encode(message).encode() + b"\n"
        channel, received = self._channel, self._received
        began, searched = time.monotonic(), 0
        deadline = began + self._time_limit - self.seconds
        try:
            channel.settimeout(max(deadline - began, 1e-6))
            if line:
                channel.sendall(line)
            while (end := received.find(b"\n", searched)) < 0:
                if (searched := len(received)) > LONGEST_MESSAGE:
                    self._fail("message")
                if searched:
                    channel.settimeout(max(deadline - time.monotonic(), 1e-6))
                received += channel.recv(1 << 16)
                if len(received) == searched:
                    self._fail("died")
            answer = json.loads(received[:end].decode())
        except TimeoutError:
            self._fail("time")
        except OSError:
            self._fail("died")
        except (ValueError, RecursionError):
            self._fail("garbled")
        finally:
            self.seconds += time.monotonic() - began
        del received[: end + 1]
        if self.seconds > self._time_limit:
            self._fail("time")
        return answer

    def _fail(self, cause: str) -> NoReturn:
        self._failure = self._end(cause)
        raise SandboxFailure(self._failure)


@contextmanager
def one_core() -> Iterator[list[int]]:
    """Hold this thread to the core that it is on, if the system can. Two sides that take turns are
    several times faster on one core than when each must wake another."""
    cores: list[int] = []
    with ExitStack() as stack:
        if sys.platform == "linux":
            with suppress(OSError, ValueError):
                allowed, here = os.sched_getaffinity(0), [libc.sched_getcpu()]
                os.sched_setaffinity(0, here)
                stack.callback(os.sched_setaffinity, 0, allowed)
                cores = here
        yield cores


def _call_back(function: Any, given: list[Any], named: dict[str, Any]) -> list[Any]:
    try:
        return ["answer", function(*given, **named)]
    except Denied as denial:
        return ["denied", str(denial)]
    except TypeError:
        try:
            inspect.signature(function).bind(*given, **named)
        except TypeError as error:
            return ["denied", f"The function was called wrongly: {error}."]
        raise
