"""What must be known of a coding agent's program to put it in charge of a run."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from nextprobe.core.model.messages import Reply
from nextprobe.core.model.settings import Model

SERVER = "nextprobe"  # The name under which a harness knows our tools.
DUMMY_KEY = "held-by-the-relay"
# A harness's own timeouts are set beyond any run, so that the time limit alone ends a wait.
NEVER_SECONDS = 2_000_000

Json = dict[str, Any]


@dataclass(frozen=True)
class Setting:
    """What one trial gives its program. Both addresses are on loopback."""

    executable: Path
    home: Path
    model: Model
    instructions: str
    tools_url: str
    model_url: str


class Commands(NamedTuple):
    """The arguments that begin a conversation and that go on with it, and the variables that both
    need. The prompt comes on standard input."""

    begin: list[str]
    resume: list[str]
    environment: dict[str, str]


class Program(ABC):
    """A harness, and the API that it speaks."""

    title: str
    command: str
    package: str  # On npm, at the version that has been checked.
    path: str  # Of a model call, after the base URL.
    key_header: tuple[str, str]  # Its name, and what stands before the key.
    confinement: str  # What is switched off, as a clause.

    @abstractmethod
    def configure(self, setting: Setting) -> Commands:
        """Write the program's settings into its home."""

    @abstractmethod
    def amend(self, request: Json, model: Model) -> Json:
        """The program's request with no tools but ours, and with the model's decoding limits."""

    @abstractmethod
    def read(self, events: list[Json]) -> Reply:
        """What a streamed response says. One that is not whole raises a LookupError."""
