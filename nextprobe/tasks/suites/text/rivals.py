"""Ready-made solvers on the blackbox domain's function, with the calls that evolved ones get."""

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from nextprobe.core.checks import whole_number
from nextprobe.core.errors import InputError
from nextprobe.core.names import choose
from nextprobe.evaluators.domains import algorithms, blackbox
from nextprobe.evaluators.domains.blackbox.meter import Meter, score
from nextprobe.evaluators.domains.blackbox.problems import hidden_problem
from nextprobe.evaluators.domains.options import seed_number
from nextprobe.solvers.minimize import minimize

RIVALS_DOMAIN = "blackbox"
MOST_CALLS = 1_000_000


def _optuna(sampler: str, meter: Meter, seed: int) -> None:
    import optuna

    def objective(trial: optuna.Trial) -> float:
        sides = enumerate(meter.bounds)
        return meter.call([trial.suggest_float(f"x{k}", *side) for k, side in sides])

    optuna.logging.set_verbosity(optuna.logging.ERROR)  # The process is a worker of ours.
    study = optuna.create_study(sampler=getattr(optuna.samplers, sampler)(seed=seed))
    study.optimize(objective, n_trials=meter.budget)


def _minimize(meter: Meter, seed: int) -> None:
    """From a random point, as the others start, and from another whenever it stops early."""
    chance, (low, high) = np.random.default_rng(seed), np.array(meter.bounds).T
    while left := meter.budget - len(meter.values):
        minimize(
            lambda x: meter.call(x.tolist()),
            chance.uniform(low, high),
            bounds=meter.bounds,
            budget=left,
            noisy=False,
            seed=int(chance.integers(2**32)),
            progress=False,
        )


_SOLVERS: dict[str, Callable[[Meter, int], None]] = {
    "optuna_tpe": partial(_optuna, "TPESampler"),
    "optuna_cmaes": partial(_optuna, "CmaEsSampler"),
    "minimize": _minimize,
}
RIVALS = tuple(_SOLVERS)


def run_rival(name: str, options: Mapping[str, Any], candidates: int, seed: int) -> list[float]:
    """The best score so far after each candidate's share of the calls, in one unbroken run on the
    function of `domain("blackbox", **options)`. `seed` is the solver's, and leaves the function as
    it is."""
    solve = _SOLVERS[choose("rival", str(name), RIVALS)]
    known = inspect.signature(blackbox.make).parameters
    chosen = {option: parameter.default for option, parameter in known.items()}
    chosen |= {choose("option of blackbox:", key, known): value for key, value in options.items()}
    share = whole_number(chosen["calls"], "calls", blackbox.MOST_CALLS)
    if (total := share * whole_number(candidates, "candidates")) > MOST_CALLS:
        raise InputError(
            f"A rival gets at most {MOST_CALLS:,} calls, not {total:,}; lower calls or candidates."
        )
    problem = hidden_problem(chosen["problem"], seed_number(chosen["seed"]))
    meter = Meter(problem, total)
    solve(meter, algorithms.digest(seed_number(seed)))
    lowest = np.minimum.accumulate(meter.values)
    return [score(float(value)) for value in lowest[share - 1 :: share]]
