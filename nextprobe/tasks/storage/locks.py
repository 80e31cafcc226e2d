"""One process at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock

from nextprobe.core.errors import InputError


@contextmanager
def sole_use(lock: Path, if_held: str) -> Iterator[None]:
    """Keep this machine's other processes out. They are told `if_held`."""
    try:
        held = filelock.FileLock(lock).acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(f"{if_held}. Wait for it, or stop it.") from None
    with held:
        yield
