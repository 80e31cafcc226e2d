"""Find a library of problems by its name."""

import functools
import pkgutil

from nextprobe.core import plugins
from nextprobe.evaluators.custom import Custom
from nextprobe.evaluators.problem import Library

BUILT_IN = {
    "s2mpj": "nextprobe.evaluators.s2mpj:S2mpj",
    "bbob": "nextprobe.evaluators.bbob:Bbob",
}


@functools.cache
def open_library(name: str, folders: tuple[str, ...] = ()) -> Library:
    """A built-in library, or a user's "module:function" looked for in `folders`."""
    if plugins.is_reference(name):
        return Custom(name, plugins.resolve(name, folders))
    library: Library = pkgutil.resolve_name(BUILT_IN[name])()
    return library
