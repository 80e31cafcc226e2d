"""Policies that choose between spot and on-demand machines, to meet a deadline at least cost."""

import hashlib
import struct
from collections.abc import Iterable, Iterator
from typing import Any

from nextprobe.core.errors import InputError
from nextprobe.core.names import choose
from nextprobe.core.sandbox.box import Execution, Sandbox, Session
from nextprobe.core.sandbox.process import SandboxFailure, one_core
from nextprobe.evaluators.domains import Domain, algorithms
from nextprobe.evaluators.domains.algorithms import Verdict, shipped
from nextprobe.evaluators.domains.cant_be_late import scenarios
from nextprobe.evaluators.domains.cant_be_late.account import account, hours
from nextprobe.evaluators.domains.cant_be_late.simulator import (
    ACTIONS,
    GUARDS,
    TICK,
    Scenario,
    simulate,
)

NAME = "cant_be_late"
FAILURE = -100_000.0
USUAL_SIZE, MOST_EXAMPLES = 144, 10_000
OBSERVATION = struct.Struct("<B?dd")
NOT_RUN = "It was not run here: its failures on other scenarios had used up the time limit."


def make(
    traces: str | None = None,
    splits: str | None = None,
    size: int | None = None,
    guard: str = "strict",
    time_limit: float = 5,
    seed: int = 0,
    allow_overlap: bool = False,
) -> Domain:
    """`traces` and `splits` are the files of real scenarios; without them `seed` generates some.
    `size` is the most in a split: by default 144 generated ones, or all of the file's.
    `time_limit` is a policy's time for one scenario. `allow_overlap` lets scenarios of different
    splits share ticks of a trace, as the paper's do."""
    guard = choose("guard", str(guard), GUARDS)
    size = None if size is None else algorithms.count(size, "size", MOST_EXAMPLES)
    box, seed = algorithms.sandbox(time_limit), algorithms.seed_number(seed)
    if (traces is None) != (splits is None):
        raise InputError("Give both traces and splits, or neither for generated scenarios.")
    if traces is None:
        by_split = scenarios.generate(size or USUAL_SIZE, seed)
    else:
        by_split = scenarios.load(traces, splits, size, seed, allow_overlap is True)
    known: dict[str, Scenario] = {}
    examples: dict[str, list[Any]] = {split: [] for split in by_split}
    for split, members in by_split.items():
        for place, scenario in enumerate(members):
            # The name gives nothing away, and changes with the trace, so a resumed run notices.
            name = hashlib.sha256(repr((split, place, *scenario)).encode()).hexdigest()[:16]
            known[name] = scenario
            examples[split].append({"scenario": name, **hours(scenario)})

    def batch_evaluator(pairs: Iterable[tuple[str, Any]]) -> list[Verdict]:
        work: dict[str, dict[int, Scenario]] = {}
        for place, (candidate, example) in enumerate(pairs):
            if not isinstance(example, dict) or str(example.get("scenario")) not in known:
                raise InputError("The example must be from the dataset, valset or test_set.")
            work.setdefault(candidate, {})[place] = known[example["scenario"]]
        verdicts: dict[int, Verdict] = {}
        for candidate, wanted in work.items():
            judged = _judge(box, candidate, wanted.values(), guard, algorithms.digest(seed))
            verdicts.update(zip(wanted, judged, strict=True))
        return [verdicts[place] for place in sorted(verdicts)]

    def evaluator(candidate: str, example: Any) -> Verdict:
        return batch_evaluator([(candidate, example)])[0]

    rule = shipped(NAME, f"guard_{guard}.md").strip()
    return Domain(
        seed_candidate=shipped(NAME, "seed.py.txt"),
        evaluator=evaluator,
        batch_evaluator=batch_evaluator,
        dataset=examples["train"],
        valset=examples["val"],
        test_set=examples["test"],
        objective=shipped(NAME, "objective.md"),
        background=shipped(NAME, "background.md").format(limit=box.time_limit, guard=rule),
        budget=30 * len(examples["val"]) + 2 * len(examples["test"]),
        isolation=box.isolation,
    )


def _judge(
    box: Sandbox, candidate: str, wanted: Iterable[Scenario], guard: str, seed: int
) -> Iterator[Verdict]:
    """One start of the sandbox for all, and a fresh process for each. The runs that break off
    share one time limit, so that a policy that hangs costs it once."""
    wasted = 0.0
    with one_core(), algorithms.session_for(box, candidate) as session:
        for scenario in wanted:
            if wasted >= box.time_limit:
                yield FAILURE, {"error": NOT_RUN, "isolation": box.isolation}
                continue
            ran = _play(box, session, candidate, scenario, guard, seed)
            if ran.error:
                wasted += ran.seconds
                yield FAILURE, algorithms.side_info(ran, ran.error, **hours(scenario))
                continue
            error = "It missed the deadline." if ran.value.is_late else ""
            info = algorithms.side_info(ran, error, **account(scenario, ran.value))
            yield FAILURE if error else -ran.value.cost, info


def _play(
    box: Sandbox, session: Session, candidate: str, scenario: Scenario, guard: str, seed: int
) -> Execution:
    """The simulation runs here. The policy learns of a tick only once it has answered the last."""
    run, error, pack = None, "", OBSERVATION.pack
    with session.process() as process:

        def policy(last: int, has_spot: bool, elapsed: float, left: float) -> int:
            if (action := ask(pack(last, has_spot, elapsed, left))) >= len(ACTIONS):
                raise SandboxFailure(f"Its answer was none of {', '.join(ACTIONS)}.")
            return action

        try:
            algorithms.prepare(process, NAME, candidate, seed)
            facts = scenario.work, scenario.deadline, scenario.overhead, TICK
            process.call("_drive", OBSERVATION.format, ACTIONS, *facts)
            with process.questions("_answer") as ask:
                run = simulate(scenario, policy, guard)
        except SandboxFailure as failure:
            error = str(failure) or "It failed without a message."
    return Execution(run, error, process.output, process.seconds, box.isolation)
