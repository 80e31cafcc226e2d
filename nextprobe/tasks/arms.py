"""What an arm's `solver` names: one of our controllers, a baseline, or a user's function."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from scipy.optimize import OptimizeResult

import nextprobe
from nextprobe.core import plugins
from nextprobe.core.errors import InputError
from nextprobe.core.text import choose
from nextprobe.solvers.numeric import controllers
from nextprobe.solvers.numeric.baselines import BASELINES
from nextprobe.tasks.gate import Gate


@dataclass(frozen=True)
class Solver:
    """`run` spends a gate's budget under a seed, and returns the solver's answer."""

    name: str
    about: str
    honours_bounds: bool
    run: Callable[[Gate, int], Any]


def find_solver(name: str, folders: Sequence[str]) -> Solver:
    """The solver that a sweep file names; users' modules are looked for in `folders`."""
    if plugins.is_reference(name):
        solve = plugins.resolve(name, folders)
        honours_bounds = _accepts(solve, bounds=None)
        if not (honours_bounds or _accepts(solve)):
            raise InputError(f"{name!r} must take the arguments (fun, x0, budget).")
        return Solver(name, f"The function {name}", honours_bounds, partial(_run_function, solve))
    name = choose("solver", name, [*controllers.NAMES, *BASELINES])
    if name in controllers.NAMES:
        return Solver(name, f"nextprobe's {name}", True, partial(_run_controller, name))
    known = BASELINES[name]
    return Solver(name, known.about, known.honours_bounds, partial(_run_function, known.solve))


def _accepts(solve: Callable[..., Any], **keywords: Any) -> bool:
    try:
        inspect.signature(solve).bind("fun", "x0", "budget", **keywords)
    except TypeError:
        return False
    except ValueError:  # Compiled functions may not tell their arguments; a trial will.
        return True
    return True


def _run_function(solve: Callable[..., Any], gate: Gate, seed: int) -> Any:
    bounds = {} if gate.bounds is None else {"bounds": gate.bounds}
    return solve(gate.fun, gate.x0, gate.budget, **bounds)


def _run_controller(name: str, gate: Gate, seed: int) -> Any:
    def credit(intermediate_result: OptimizeResult) -> None:
        gate.credit(intermediate_result.tool, intermediate_result.call)

    return nextprobe.minimize(
        gate.fun,
        gate.x0,
        bounds=gate.bounds,
        budget=gate.budget,
        controller=name,
        seed=seed,
        callback=credit,
        progress=False,
    )
