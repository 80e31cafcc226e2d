"""From a sweep file's domains and arms to the records of its manifest."""

import inspect
from collections.abc import Sequence
from typing import Any

from nextprobe import catalog
from nextprobe.core import plugins
from nextprobe.core.errors import InputError
from nextprobe.core.names import choose, fold
from nextprobe.evaluators.domains import Domain
from nextprobe.solvers.text.backends import CONSTANTS
from nextprobe.solvers.text.minibatches import MINIBATCH
from nextprobe.solvers.text.task import Task
from nextprobe.tasks.setup.manifest import ArmRecord, DomainRecord
from nextprobe.tasks.setup.settings import Arm, DomainKeys, Sweep
from nextprobe.tasks.suites.text.rivals import RIVALS, RIVALS_DOMAIN

SWITCHES = {
    "side_information": (False, "scores only"),
    "multi_task": (False, "each task alone"),
    "merge": (True, "merging"),
    "refiner": (True, "a refiner"),
    "racing": (False, "no racing"),
    "tune_constants": (True, "tuned constants"),
}


def options_for(keys: DomainKeys, seed: int, folders: Sequence[str]) -> dict[str, Any]:
    """A domain that draws anything at random draws it anew in each repetition, unless its `seed`
    is given."""
    options = dict(keys.options)
    if "seed" in inspect.signature(_maker(keys, folders)[1]).parameters:
        options.setdefault("seed", seed)
    return options | ({"model": keys.model.to_model()} if keys.model else {})


def open_domain(keys: DomainKeys, seed: int, folders: Sequence[str]) -> Domain:
    """The domain of one repetition."""
    name, make = _maker(keys, folders)
    return catalog.build(name, make, options_for(keys, seed, folders))


def plan(sweep: Sweep, seed: int, folders: list[str]) -> dict[str, Any]:
    """Build each domain once, and check that every arm can run."""
    arms = {arm.name: _arm_record(arm) for arm in sweep.arms}
    rivals, records = [name for name, arm in arms.items() if arm.only_on], []
    for keys in sweep.domains or ():
        try:
            records.append(_domain_record(keys, open_domain(keys, seed, folders), sweep.arms))
        except InputError as error:
            raise InputError(f"Domain {keys.name!r}: {error}") from None
    others = [record.name for record in records if record.domain != RIVALS_DOMAIN]
    if others and len(rivals) == len(arms):
        raise InputError(f"Domain {others[0]!r} needs an arm with a model, or {CONSTANTS!r}.")
    if rivals and len(others) == len(records):
        raise InputError(f"Arm {rivals[0]!r} runs only on the domain {RIVALS_DOMAIN}; add that.")
    return {"settings": sweep, "domains": records, "arms": arms}


def is_per_task(domain: Domain) -> bool:
    """Whether what is wanted is the best candidate for each example."""
    return bool(domain.dataset) and not (domain.valset or domain.test_set)


def _maker(keys: DomainKeys, folders: Sequence[str]) -> tuple[str, Any]:
    if plugins.is_reference(keys.domain):
        return keys.domain, plugins.resolve(keys.domain, folders)
    return (name := choose("domain", keys.domain, catalog.NAMES)), catalog.maker(name)


def _domain_record(keys: DomainKeys, domain: Domain, arms: Sequence[Arm]) -> DomainRecord:
    budget, least = keys.budget or domain.budget, _least_budget(domain)
    if budget < least:
        raise InputError(f"A budget of {budget} cannot score two texts; give {least} or more.")
    if not is_per_task(domain) and (alone := [a.name for a in arms if a.multi_task is False]):
        raise InputError(
            f"It has no separate tasks, so arm {alone[0]!r} cannot take them one by one. Drop "
            "multi_task = false, or the domain."
        )
    if any(fold(arm.solver) == CONSTANTS for arm in arms):
        from nextprobe.solvers.text.constants.backend import template_of

        template_of(Task(domain.seed_candidate, None, None, None, domain.objective, None).seed)
    measure = "mean of each task's best" if is_per_task(domain) else "best score"
    if domain.test_set or (domain.noisy and not is_per_task(domain)):
        measure = "test score" if domain.test_set else "score, judged afresh"
    return DomainRecord(
        name=keys.name,
        domain=domain.name,
        evaluator_id=vars(domain.evaluator)["evaluator_id"],
        budget=budget,
        checkpoints=keys.checkpoints,
        measure=measure,
        isolation=domain.isolation,
    )


def _least_budget(domain: Domain) -> int:
    """The seed and one more text are scored fully, and in generalization on a minibatch too."""
    minibatch = min(MINIBATCH, len(domain.dataset or ())) if domain.valset else 0
    return 2 * (len(domain.valset or domain.dataset or [0]) + minibatch)


def _arm_record(arm: Arm) -> ArmRecord:
    if not arm.model:
        solver = choose(
            "solver for a text sweep, without a model:", arm.solver, [CONSTANTS, *RIVALS]
        )
        if solver == CONSTANTS:
            return ArmRecord(solver=solver, about="the seed's numbers tuned, with no model")
        about = f"{solver} on equal calls, with no model"
        return ArmRecord(solver=solver, about=about, only_on=RIVALS_DOMAIN)
    agent = {k: v for k, v in arm.behaviour().items() if k not in ("harness", "fallback")}
    details = [f"{arm.model} with the {arm.backend or 'pareto'} backend"]
    details += [f"{key} {agent[key]}" for key in ("reasoning", "max_cost") if key in agent]
    details += [words for key, (value, words) in SWITCHES.items() if agent.get(key) is value]
    return ArmRecord(solver=arm.solver, about=", ".join(details), agent=agent)
