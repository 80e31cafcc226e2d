"""Optimization where every evaluation is dear."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nextprobe.core.errors import InputError
    from nextprobe.core.model.settings import Model
    from nextprobe.solvers.numeric.agent.settings import Agent
    from nextprobe.solvers.numeric.engine import Call, Controller
    from nextprobe.solvers.numeric.minimize import minimize, scipy_method
    from nextprobe.solvers.numeric.optimizer import Optimizer

__version__ = "0.1.0"
__all__ = [
    "Agent",
    "Call",
    "Controller",
    "InputError",
    "Model",
    "Optimizer",
    "minimize",
    "scipy_method",
]

# Names are imported on first use, so that the command line and worker processes start at once.
_HOMES = {
    "Agent": "solvers.numeric.agent.settings",
    "Call": "solvers.numeric.engine",
    "Controller": "solvers.numeric.engine",
    "InputError": "core.errors",
    "Model": "core.model.settings",
    "Optimizer": "solvers.numeric.optimizer",
    "minimize": "solvers.numeric.minimize",
    "scipy_method": "solvers.numeric.minimize",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'nextprobe' has no attribute {name!r}")
        return getattr(importlib.import_module(f"nextprobe.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
