"""Starting a harness's program with nothing of the user's: no files, settings or variables."""

import functools
import json
import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from nextprobe.core.errors import InputError
from nextprobe.core.process import Child
from nextprobe.core.text import tidy

ASK_SECONDS = 120
LAST_LINES = 3


class Room:
    """An empty working folder and an empty home, inside a folder that the caller removes."""

    def __init__(self, folder: Path) -> None:
        self.home, self._work, self._folder = folder / "home", folder / "work", folder
        self.home.mkdir()
        self._work.mkdir()

    def start(self, command: Sequence[str], variables: Mapping[str, str], prompt: str) -> Child:
        """Start a program. Its orders go by file, since any user can read a command line."""
        orders, words = self._folder / "orders.json", self._folder / "prompt"
        words.write_text(prompt, "utf-8")
        environment = _environment(self.home) | dict(variables)
        orders.write_text(json.dumps([list(command), environment, str(self._work), str(words)]))
        with (self._folder / "output").open("wb") as output:
            return Child(f"{__name__}:become", str(orders), environment={}, output=output)

    def last_words(self) -> str:
        """The end of what the latest program printed."""
        return _tail((self._folder / "output").read_text(errors="replace"))


def become(orders: str) -> None:
    """A Child's target that turns it into the program."""
    command, environment, folder, prompt = json.loads(Path(orders).read_text())
    os.chdir(folder)
    os.dup2(os.open(prompt, os.O_RDONLY), 0)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execve(command[0], command, environment)


@functools.cache
def ask(executable: Path, *arguments: str) -> str:
    """What a program prints about itself."""
    with TemporaryDirectory() as home:
        try:
            return subprocess.run(
                [executable, *arguments],
                cwd=home,
                env=_environment(Path(home)),
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                timeout=ASK_SECONDS,
                check=True,
            ).stdout
        except (OSError, subprocess.SubprocessError) as error:
            cause = _tail(str(getattr(error, "stderr", None) or error))
            raise InputError(f"{executable} does not run ({cause}). Install it again.") from None


def _environment(home: Path) -> dict[str, str]:
    """PATH is kept because npm's programs look for Node.js on it."""
    return {"HOME": str(home), "TMPDIR": str(home), "PATH": os.environ.get("PATH", os.defpath)}


def _tail(text: str) -> str:
    return tidy(" ".join(text.strip().splitlines()[-LAST_LINES:])).rstrip(".")
