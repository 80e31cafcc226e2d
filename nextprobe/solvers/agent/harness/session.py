"""A run under an outside harness, held to the same limits as the built-in one."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from nextprobe.core.model.errors import LimitReached, ModelError, Outage
from nextprobe.core.model.messages import Reply, Usage
from nextprobe.core.model.meter import Meter
from nextprobe.core.model.settings import Model
from nextprobe.solvers.agent.harness.launch import Room, Visit, open_room
from nextprobe.solvers.agent.harness.loopback import listening
from nextprobe.solvers.agent.harness.program import Commands, Program, Setting
from nextprobe.solvers.agent.harness.relay import Relay
from nextprobe.solvers.agent.harness.server import ToolServer
from nextprobe.solvers.agent.record import Kind
from nextprobe.solvers.agent.settings import Agent
from nextprobe.solvers.agent.toolbox import Toolbox
from nextprobe.solvers.agent.wording import say
from nextprobe.solvers.numeric.rounds import Rounds


class Session(Toolbox):
    """The controller of a new run, and the auditor of its relay."""

    def __init__(
        self,
        settings: Agent,
        model: Model,
        seconds: float,
        paid: Callable[[Usage], None] | None = None,
    ) -> None:
        super().__init__(settings, paid)
        self._model, self._meter = model, Meter(model, settings.max_calls, settings.max_cost)
        self._seconds, self._deadline = seconds, time.monotonic() + seconds

    def drive(self, program: Program, executable: Path, rounds: Rounds) -> None:
        """Let the program call tools until the run has ended, or give it up."""
        tools = ToolServer(self, self._run, rounds, briefed=True, late=self._is_late)
        relay = Relay(program, self._model, tools.queue, self)
        with (
            listening(tools, relay, program.path) as (port, *urls),
            open_room(executable, [port], self.hidden) as room,
        ):
            setting = Setting(executable, room.home, self._model, self.instructions(), *urls)
            commands = program.configure(setting)
            try:
                self._converse(program.title, commands, room, tools)
            except ModelError as error:
                self.failure = self.failure if isinstance(error, LimitReached) else error
                self.give_up(str(self.failure or error))

    def admit(self) -> None:
        """Refuse a model call that the limits do not allow."""
        self._note_undelivered()
        if self._bad_turns() >= (most := self.settings.max_bad_turns):
            raise LimitReached(f"its last {most} replies were of no use")
        self._meter.check()

    def replied(self, reply: Reply) -> None:
        super().replied(reply)
        self._meter.count(reply.usage)
        self.failure = None

    def failed(self, error: ModelError, hopeless: bool) -> None:
        """Keep the cause, in case the harness gives up."""
        self.failure = error
        if hopeless:
            raise error

    def _converse(self, title: str, commands: Commands, room: Room, tools: ToolServer) -> None:
        """A program ends when its model calls no tool. It is started again with a correction."""
        arguments, prompt = commands.begin, self.task()
        while not self.finished:
            before = self.reply
            with room.start(arguments, commands.environment, prompt) as visit:
                tools.queue.serve(until=partial(self._is_over, visit))
            if self.finished:
                return
            if self._is_late():
                cause = f"the time limit of {self._seconds:g} s was reached"
                raise LimitReached(cause) if self.reply else self.failure or Outage(cause)
            if visit.failed or self.reply == before:
                cause = f"{title} ended with {visit.ending} ({visit.last_words()})"
                raise self.failure or ModelError(cause)
            arguments, prompt = commands.resume, say("no_call", remaining=self._env.remaining)
            self.add(Kind.FAULT, prompt)
            self.admit()

    def _note_undelivered(self) -> None:
        """A harness itself answers a call of an unknown tool, or one with broken arguments."""
        if self.reply and all(step.reply != self.reply for step in self.steps[-1:]):
            for call in self.replies[-1].calls:
                self.add(Kind.FAULT, say("undelivered"), call.name, call.arguments)

    def _bad_turns(self) -> int:
        """A reply with no step is the harness's own business, such as a summary."""
        good = (s for s in reversed(self.steps) if s.kind == Kind.CALL and not self.is_bad(s))
        useful = next((step.reply for step in good), 0)
        return len({step.reply for step in self.steps if step.reply > useful})

    def _is_over(self, visit: Visit) -> bool:
        return self.finished or self._is_late() or visit.has_ended()

    def _is_late(self) -> bool:
        return time.monotonic() >= self._deadline
