"""Find a library of problems by its name."""

import functools

from nextprobe.core import plugins
from nextprobe.evaluators.bbob import Bbob
from nextprobe.evaluators.custom import Custom
from nextprobe.evaluators.problem import Library

BUILT_IN = ("s2mpj", "bbob")


@functools.cache
def open_library(name: str, folders: tuple[str, ...] = ()) -> Library:
    """A built-in library, or a user's "module:function" looked for in `folders`."""
    if name == "s2mpj":
        from nextprobe.evaluators.s2mpj import S2mpj  # It is slow to import.

        return S2mpj()
    return Bbob() if name == "bbob" else Custom(name, plugins.resolve(name, folders))
