"""What can isolate a process on this machine."""

import functools
import os
import shutil
import subprocess
from collections.abc import Callable, Iterable

from nextprobe.core.child.landlock import landlock_version
from nextprobe.core.errors import InputError
from nextprobe.core.names import choose

LANDLOCK, BUBBLEWRAP, NONE = "landlock", "bubblewrap", "none"
VARIABLE = "NEXTPROBE_ISOLATION"
BWRAP = ("--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL")


class NoIsolation(InputError):
    """Nothing here can isolate code, and the user has not agreed to run it without."""


def choose_isolation(wanted: str | None) -> str:
    """The isolation that is named, here or in the environment, or else the best that works."""
    works: dict[str, Callable[[], object]] = {LANDLOCK: landlock_version, BUBBLEWRAP: bubblewrap}
    works[NONE] = lambda: True
    if named := wanted or os.environ.get(VARIABLE):
        name = choose("isolation", str(named), works)
        if not works[name]():
            raise InputError(f"The isolation {name!r} does not work on this machine; name another.")
        return name
    for name in (LANDLOCK, BUBBLEWRAP):
        if works[name]():
            return name
    raise NoIsolation(
        "Model-written code cannot be isolated here: there is neither Landlock (Linux 6.2 or "
        "later) nor a working bubblewrap. Install bubblewrap. Or, to let such code reach your "
        f"files and the network, set {VARIABLE}={NONE}."
    )


def bubblewrap() -> str | None:
    """Its path, if it is installed and allowed to work."""
    path = shutil.which("bwrap")
    return path if path and _runs(path) else None


@functools.cache
def _runs(bwrap: str) -> bool:
    trial = [bwrap, *BWRAP, "--ro-bind", "/", "/", "--proc", "/proc", "true"]
    return not subprocess.run(trial, capture_output=True).returncode


def in_bubblewrap(mounts: Iterable[Iterable[object]], has_network: bool) -> list[str]:
    """The start of a command."""
    words = [str(word) for mount in mounts for word in mount]
    return [str(bubblewrap()), *BWRAP, *["--share-net"] * has_network, *words]
