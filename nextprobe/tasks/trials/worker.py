"""What runs in a worker process: trials, one after another, as its parent asks for them."""

import functools
import os
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path

from nextprobe.tasks.setup.manifest import Manifest, Trial
from nextprobe.tasks.storage.spool import Unrecorded
from nextprobe.tasks.trials.trial import run_trial


def serve(descriptor: str) -> None:
    """Say "ready", wait for a trial, run it, and so on. A failure of the disk is handed back."""
    parent = Connection(int(descriptor))
    os.set_inheritable(parent.fileno(), False)
    with suppress(EOFError, ConnectionError):
        parent.send("ready")
        while True:
            parent.send(_run(*parent.recv()))


def _run(folder: Path, trial: Trial, spool: Path) -> str | OSError:
    try:
        run_trial(_manifest(folder), trial, spool)
    except Unrecorded as fault:
        return OSError(*fault.args)
    except OSError as error:  # Those of the solver's own are the trial's ending.
        return error
    return "ready"


@functools.lru_cache(maxsize=1)
def _manifest(folder: Path) -> Manifest:
    return Manifest.load(folder)
