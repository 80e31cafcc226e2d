"""A small coding agent: the model writes one shell command a turn, and the sandbox runs it."""

import re
from dataclasses import dataclass, field
from typing import Any

from nextprobe.core.excerpts import clip
from nextprobe.core.model.errors import Overflow
from nextprobe.core.model.messages import Message, Reply
from nextprobe.core.prompts import Phrases
from nextprobe.core.sandbox.box import Sandbox
from nextprobe.core.sandbox.process import Process, SandboxFailure
from nextprobe.evaluators.domains import shipped
from nextprobe.evaluators.domains.agent_skills.repository import Files, Repository
from nextprobe.evaluators.domains.fixed_model import Bill

BLOCK = re.compile(r"^(`{3,})(?:bash|sh|shell)?[ \t]*\r?\n(.*?)^\1\s*$", re.MULTILINE | re.DOTALL)
DONE = re.compile(r"\bDONE\W*$")
LONGEST_COMMAND, SEEN_OUTPUT, SHOWN_TEXT = 30_000, 6000, 800
say = Phrases("domain_agent_skills.toml")


@dataclass
class Episode:
    """`changes` are the source files that the agent left different."""

    steps: list[dict[str, Any]] = field(default_factory=list)
    changes: Files = field(default_factory=dict)
    error: str = ""


@dataclass(frozen=True)
class Agent:
    """`seconds` is the limit of one command."""

    box: Sandbox
    max_steps: int
    seconds: float

    def work(self, bill: Bill, advice: str, task: str, repository: Repository) -> Episode:
        """Until the model is done or out of steps."""
        episode = Episode()
        rules = say(
            "rules", steps=self.max_steps, seconds=f"{self.seconds:g}", advice=advice.strip()
        )
        conversation: list[Message | Reply] = [Message("system", rules), Message("user", task)]
        with self.box.session() as session, session.process(repository.files) as process:
            try:
                process.load(shipped("agent_skills/shell.py.txt"))
                for left in reversed(range(self.max_steps)):
                    reply = bill.ask(conversation)
                    commands = [found[2] for found in BLOCK.finditer(reply.text)]
                    if not commands and DONE.search(reply.text[-100:]):
                        break
                    outcome = self._carry_out(process, commands, repository)
                    said = commands[0] if len(commands) == 1 else reply.text
                    step = {"command": said, "output": outcome}
                    episode.steps.append({k: clip(text, SHOWN_TEXT) for k, text in step.items()})
                    conversation += [
                        reply,
                        Message("user", say("turn", outcome=outcome, left=left)),
                    ]
                episode.changes = _changes(process.call("read", repository.sources), repository)
            except Overflow as error:
                episode.error = f"The agent's conversation is too long: {error}."
            except SandboxFailure as failure:
                episode.error = f"The agent's commands ended its sandbox. {failure}"
        return episode

    def _carry_out(self, process: Process, commands: list[str], repository: Repository) -> str:
        if len(commands) != 1 or len(commands[0]) > LONGEST_COMMAND or "\0" in commands[0]:
            return say("no_command", longest=LONGEST_COMMAND)
        command = commands[0].replace("\r\n", "\n").encode(errors="replace").decode()
        match process.call("shell", command, self.seconds, repository.import_folders, SEEN_OUTPUT):
            case [int() | None as status, str(output)]:
                return say("result", status=status, output=output[: 2 * SEEN_OUTPUT])
        raise SandboxFailure("A command gave no result.")


def _changes(texts: Any, repository: Repository) -> Files:
    if not isinstance(texts, dict):
        raise SandboxFailure("Its files could not be read.")
    return {
        name: text
        for name in repository.sources
        if isinstance(text := texts.get(name), str) and text != repository.files[name]
    }
