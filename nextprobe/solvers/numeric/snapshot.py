"""The search's state as JSON. It only speeds a resumed run up: the evaluations are the truth."""

import json
from dataclasses import is_dataclass
from typing import Any

import numpy as np

from nextprobe.solvers.numeric.engine import Engine, Outcome
from nextprobe.solvers.numeric.environment import Request
from nextprobe.solvers.numeric.taylor.fitting import Fitter
from nextprobe.solvers.numeric.taylor.hyperparameters import Hyperparameters
from nextprobe.solvers.numeric.taylor.method import Repeat
from nextprobe.solvers.numeric.taylor.noise import Estimate, Noise
from nextprobe.solvers.numeric.taylor.opening import AxisProbe, Opening
from nextprobe.solvers.numeric.taylor.region import Region
from nextprobe.solvers.numeric.taylor.restarts import Restarts
from nextprobe.solvers.numeric.taylor.sample import Neighbourhood
from nextprobe.solvers.numeric.taylor.step import Forecast
from nextprobe.solvers.numeric.taylor.warp import Warp
from nextprobe.solvers.numeric.tools import TOOLS, SearchTool

# Raise it whenever a field below, or of any of these classes, changes its meaning.
VERSION = 1
PARTS: tuple[Any, ...] = (
    *(AxisProbe, Fitter, Forecast, Hyperparameters, Neighbourhood, Noise, Opening, Outcome),
    *(Estimate, Region, Repeat, Request, Restarts, Warp),
    *(tool.method for tool in TOOLS.values() if isinstance(tool, SearchTool)),
)
CLASSES: dict[str, Any] = {part.__name__: part for part in PARTS}
OF_ENGINE = ("calls", "born", "again", "numbered", "agent_stop")
OF_ENVIRONMENT = ("methods", "scale", "noisy", "noise_deviation", "minimum")


def dump(engine: Engine) -> str:
    """Everything that the evaluations do not say."""
    env = engine.env
    state = {
        "version": VERSION,
        "rows": len(env.history),
        "pending": list(env.pending.items()),
        "rng": env.rng.bit_generator.state,
        **{name: getattr(engine, name) for name in OF_ENGINE},
        **{name: getattr(env, name) for name in OF_ENVIRONMENT},
    }
    return json.dumps(state, default=_encode)


def load(engine: Engine, text: str) -> tuple[int, dict[int, Request]] | None:
    """Restore the state; return how many rows it had seen, and what was pending by ticket.

    If the text cannot be read, nothing changes and the result is None.
    """
    env = engine.env
    try:
        state = json.loads(text, object_hook=_decode)
        if state["version"] != VERSION:
            return None
        seen = int(state["rows"]), dict(state["pending"])
        changes = [(engine, name, state[name]) for name in OF_ENGINE]
        others = [(env, name, state[name]) for name in OF_ENVIRONMENT]
        env.rng.bit_generator.state = state["rng"]
    except (ValueError, KeyError, TypeError):
        return None
    for owner, name, value in (*changes, *others):
        setattr(owner, name, value)
    return seen


def _encode(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return {"$": "integers" if value.dtype.kind == "i" else "floats", "items": value.tolist()}
    if is_dataclass(value):
        return {"$": type(value).__name__, **vars(value)}
    return value.item()


def _decode(fields: dict[str, Any]) -> Any:
    kind = fields.pop("$", None)
    if kind in ("integers", "floats"):
        return np.array(fields["items"], np.intp if kind == "integers" else float)
    return CLASSES[kind](**fields) if kind else fields
