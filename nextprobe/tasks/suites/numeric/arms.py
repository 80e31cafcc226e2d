"""What an arm's `solver` names: one of our controllers, a baseline, a user's function or text."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from nextprobe.core import plugins
from nextprobe.core.errors import InputError
from nextprobe.core.names import choose
from nextprobe.solvers import controllers
from nextprobe.solvers.agent.toolbox import Toolbox
from nextprobe.solvers.minimize import minimize
from nextprobe.solvers.numeric.baselines import BASELINES
from nextprobe.solvers.numeric.random_tools import RandomTools
from nextprobe.solvers.written import text
from nextprobe.solvers.written.program import Program
from nextprobe.tasks.setup.manifest import ArmRecord
from nextprobe.tasks.setup.settings import AGENT, BUILT_IN_HARNESS, WRITTEN, Arm
from nextprobe.tasks.suites.numeric import harness
from nextprobe.tasks.suites.numeric.gate import Gate

RANDOM_TOOLS = "random_tools"
SHOWN_KEYS = ("reasoning", "max_calls", "max_cost")


@dataclass(frozen=True)
class Solver:
    """`run` spends a gate's budget under a seed, and returns the solver's answer."""

    name: str
    about: str
    honours_bounds: bool
    run: Callable[[Gate, int], Any]


def find_solver(name: str, folders: Sequence[str], controller: str | None = None) -> Solver:
    """The solver that a sweep file names, or that a `controller`'s text makes. Users' modules are
    looked for in `folders`."""
    if controller:
        about = f"nextprobe with the {text.describe(controller)}"
        return Solver(WRITTEN, about, True, partial(_run_controller, controller))
    if not plugins.is_reference(name) and text.is_file(name):
        raise InputError(f"A solver is not a file. Write controller = {name!r} in the arm.")
    if plugins.is_reference(name):
        solve = plugins.resolve(name, folders)
        honours_bounds = _accepts(solve, bounds=None)
        if not (honours_bounds or _accepts(solve)):
            raise InputError(f"{name!r} must take the arguments (fun, x0, budget).")
        return Solver(name, f"The function {name}", honours_bounds, partial(_run_function, solve))
    name = choose("solver", name, [*controllers.NAMES, AGENT, RANDOM_TOOLS, *BASELINES])
    if name not in BASELINES:
        return Solver(name, f"nextprobe's {name}", True, partial(_run_controller, name))
    known = BASELINES[name]
    return Solver(name, known.about, known.honours_bounds, partial(_run_function, known.solve))


def record(arm: Arm, solver: Solver) -> ArmRecord:
    """What the manifest says of an arm."""
    agent = arm.behaviour()
    if arm.controller:
        about = solver.about + _try_out(arm.name, arm.controller)
        return ArmRecord(solver=solver.name, about=about, controller=arm.controller)
    if not agent:
        return ArmRecord(solver=solver.name, about=solver.about)
    details = [f"{agent['model']} in the {agent['harness']} harness"]
    details += [f"{key} {agent[key]}" for key in SHOWN_KEYS if key in agent]
    details += ["its own prompt"] * ("prompt" in agent)
    details += [f"tools: {' '.join(agent['tools'])}"] if "tools" in agent else []
    details.append("with fallback" if agent["fallback"] else "no fallback")
    about = ", ".join(details)
    if arm.harness != BUILT_IN_HARNESS:
        about += f". {harness.about(arm)}"
    elif isolation := Toolbox(arm.to_agent()).isolation:
        about += f". Isolation of its analysis code: {isolation}."
    return ArmRecord(solver=solver.name, about=about, agent=agent)


def probe(arm: Arm) -> None:
    """One small call of an agent's model, with its tools."""
    from nextprobe.core.model import client

    if arm.harness == BUILT_IN_HARNESS:
        client.check(arm.to_model(), Toolbox(arm.to_agent()).specifications())
    else:
        harness.check(arm)


def _try_out(arm: str, controller: str) -> str:
    """Refuse a text that cannot be loaded. For a program, say what confines it."""
    try:
        made = controllers.from_text(controller, has_model=False)
    except InputError as error:
        raise InputError(f"Arm {arm!r}: {error}") from None
    if not isinstance(made, Program):
        return ""
    made.close()
    return f". Isolation: {made.isolation}."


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
    return minimize(
        gate.fun,
        gate.x0,
        bounds=gate.bounds,
        budget=gate.budget,
        controller=RandomTools(seed) if name == RANDOM_TOOLS else name,
        seed=seed,
        callback=gate.credit,
        progress=False,
    )
