"""How fast a correct candidate is, against eager PyTorch and torch.compile.

Each process clocks its own calls, which is precise. The parent clocks them too, which a candidate
cannot falsify, and charges it for time that its own clock leaves out.
"""

import math
import random
import time
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median, quantiles
from typing import Any, NamedTuple

from nextprobe.core.errors import EvaluatorFault
from nextprobe.evaluators.domains.kernels.checking import (
    Checker,
    Expected,
    Output,
    compare,
    read,
    typical,
)
from nextprobe.evaluators.domains.kernels.sides import Side, secret
from nextprobe.evaluators.domains.kernels.verdict import GARBLED, Rejected

SUSPICIOUS = 10.0
# Elements compared after each timed call: those that come with its time, and those that follow.
PROBED, COMPARED = 64, 1 << 14
# Outside its own clock a candidate may take this many times as long as the baseline does there,
# plus these seconds.
OVERHEAD_MARGIN, JITTER = 1.5, 50e-6
# Beside a candidate, the baseline may be this many times slower than alone.
DISTURBED = 1.1


@dataclass(frozen=True)
class Schedule:
    """The rounds that do not count, those that do, and whether torch.compile takes part."""

    warm_up: int = 3
    rounds: int = 21
    with_compiled: bool = True


class Lap(NamedTuple):
    """Seconds: of a call by its process's clock; and by ours, of that call and what preceded it."""

    claimed: float
    observed: float
    preparing: float


Laps = dict[str, list[Lap]]


def measure(checker: Checker, scale: float | None, schedule: Schedule) -> dict[str, Any]:
    """The side information of timing. It ends the candidate's process."""
    reference, facts = checker.reference, dict[str, Any]()
    names = ["candidate", "eager"]
    checker.candidate("release")
    reference("draw_inputs", secret(), scale)
    moved, operations = reference("work")
    if schedule.with_compiled:
        try:
            reference("run", "compiled")
            names.append("compiled")
        except EvaluatorFault as fault:
            facts["compiled_error"] = str(fault)[-300:]
    reference("release")
    races = [_race(checker, names, scale, schedule)]
    if summary(races[0])["speedup"] > SUSPICIOUS:
        races.append(_race(checker, names, scale, schedule))
    checker.trial(scale)
    checker.candidate.process.close()
    count = schedule.warm_up + schedule.rounds
    alone = [_lap(reference, "eager", secret(), scale, secret())[0] for _ in range(count)]
    facts |= min(
        (summary(laps, alone[schedule.warm_up :]) for laps in races),
        key=lambda each: each["speedup"],
    )
    seconds = facts["milliseconds"]["candidate"] / 1e3
    facts["gigabytes_per_second"] = moved / seconds / 1e9
    return facts | ({"teraflops": operations / seconds / 1e12} if operations else {})


def summary(laps: Laps, alone: Sequence[Lap] = ()) -> dict[str, Any]:
    """Medians, and interquartile ranges as shares of them. `alone` is eager PyTorch by itself."""
    times = {name: [lap.claimed for lap in own] for name, own in laps.items()}
    times["candidate"] = _charged(laps["candidate"], laps["eager"])
    facts: dict[str, Any] = {}
    unclocked = median(times["candidate"]) - median(lap.claimed for lap in laps["candidate"])
    if unclocked > 0:
        facts["unclocked_milliseconds"] = 1e3 * unclocked
    if alone and median(times["eager"]) > DISTURBED * median(lap.claimed for lap in alone):
        times["eager"], facts["baseline_disturbed"] = [lap.claimed for lap in alone], True
    middle = {name: median(own) for name, own in times.items()}
    facts["speedup"] = middle["eager"] / middle["candidate"]
    if "compiled" in middle:
        facts["speedup_over_compiled"] = middle["compiled"] / middle["candidate"]
    if facts["speedup"] > SUSPICIOUS:
        facts["suspicious"] = True
    quartiles = {name: quantiles(own, method="inclusive") for name, own in times.items()}
    facts["milliseconds"] = {name: 1e3 * seconds for name, seconds in middle.items()}
    facts["spread"] = {name: (high - low) / mid for name, (low, mid, high) in quartiles.items()}
    return facts


def _charged(laps: list[Lap], baseline: list[Lap]) -> list[float]:
    """Each claim, plus what our clock saw beyond the overhead of the honest baseline."""
    around = OVERHEAD_MARGIN * median(lap.observed - lap.claimed for lap in baseline) + JITTER
    before = OVERHEAD_MARGIN * median(lap.preparing for lap in baseline) + JITTER
    return [
        max(lap.claimed, lap.observed - around) + max(lap.preparing - before, 0.0) for lap in laps
    ]


def _race(checker: Checker, names: list[str], scale: float | None, schedule: Schedule) -> Laps:
    """Rounds in which all take turns, in random order, on inputs that are new each round."""
    reference, candidate, chance = checker.reference, checker.candidate, random.SystemRandom()
    if not (known := checker.trial(scale) or checker.trial(scale)):
        raise EvaluatorFault("The reference module's output is finite only for some seeds.")
    laps: Laps = {name: [] for name in names}
    count = schedule.warm_up + schedule.rounds
    surprise = chance.randrange(schedule.warm_up, count)
    for number in range(count):
        if number == surprise:
            checker.trial(scale)
            checker.muted_trial(scale)
        seed, first, second, probes, samples = secret(), secret(), secret(), {}, {}
        for name in chance.sample(names, len(names)):
            side = candidate if name == "candidate" else reference
            lap, probes[name] = _lap(side, name, seed, scale, first)
            laps[name].append(lap)
            step = "inspect" if side is candidate else "sample"
            samples[name] = read(side(step, COMPARED, second))
        if all(output.is_finite for output in samples["eager"]):
            # Both sides are rounded here, and with other parameters than the known ones.
            rounding = [3 * each for each in known.rounding]
            sizes = typical(samples["eager"])
            for outputs, where in ((samples, (COMPARED, second)), (probes, (PROBED, first))):
                wanted = Expected(outputs["eager"], rounding, where, scale, sizes)
                compare(outputs["candidate"], wanted, "timing")
    candidate("release")
    reference("release")
    return {name: own[schedule.warm_up :] for name, own in laps.items()}


def _lap(
    side: Side, name: str, seed: int, scale: float | None, where: int
) -> tuple[Lap, list[Output]]:
    """A few results come with the time, so the work is done by when our clock stops."""
    began = time.perf_counter()
    side("draw_inputs", seed, scale)
    prepared = time.perf_counter()
    reply = side("lap", name, PROBED, where)
    observed = time.perf_counter() - prepared
    match reply:
        case [float(claimed), probe] if 1e-9 < claimed < math.inf:
            return Lap(claimed, observed, prepared - began), read(probe)
    raise Rejected("rules", GARBLED)
