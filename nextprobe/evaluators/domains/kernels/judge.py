"""One evaluation: a candidate goes through the stages, until one of them rejects it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from nextprobe.core.excerpts import clip
from nextprobe.evaluators.domains import Scored
from nextprobe.evaluators.domains.kernels import verdict
from nextprobe.evaluators.domains.kernels.checking import Checker
from nextprobe.evaluators.domains.kernels.devices import Device, borrowed
from nextprobe.evaluators.domains.kernels.inside.wire import CANDIDATE_FILE
from nextprobe.evaluators.domains.kernels.operations import Operation
from nextprobe.evaluators.domains.kernels.parsing import parse
from nextprobe.evaluators.domains.kernels.sessions import POOL, Kind
from nextprobe.evaluators.domains.kernels.sides import SHOWN_TEXT, CandidateSide, Side, secret
from nextprobe.evaluators.domains.kernels.timing import Schedule, measure
from nextprobe.evaluators.domains.kernels.verdict import GARBLED, Rejected

REFERENCE_SECONDS, SHOWN_KERNELS = 3600.0, 20
RESOURCES = ("registers", "spilled_bytes", "shared_bytes", "warps", "cubin_bytes")


@dataclass(frozen=True)
class Judge:
    """Without a `schedule` nothing is timed."""

    devices: Sequence[Device]
    isolation: str
    time_limit: float
    schedule: Schedule | None

    def __call__(self, candidate: str, operation: Operation) -> Scored:
        info: dict[str, Any] = {"stage": verdict.PASSED, "correct": False, "timed": False}
        info |= {"device": self.devices[0].name, "isolation": self.isolation}
        try:
            parse(candidate)
        except Rejected as rejection:
            score = _note(rejection, info)
        else:
            with borrowed(self.devices) as device:
                score = self._run(candidate, operation, device, info)
        return score, info

    def _run(self, text: str, operation: Operation, device: Device, info: dict[str, Any]) -> float:
        theirs = Kind("candidate", device, self.isolation, self.time_limit)
        ours = Kind("reference", device, self.isolation, REFERENCE_SECONDS)
        setup = operation.source, device.is_gpu, secret()
        with POOL.session(theirs) as session, session.process({CANDIDATE_FILE: text}) as process:
            candidate = CandidateSide(process, *setup)
            with POOL.session(ours) as other, other.process() as trusted:
                checker = Checker(Side(trusted, *setup), candidate, operation.allowed)
                try:
                    score = self._stages(checker, info)
                except Rejected as rejection:
                    score = _note(rejection, info)
        if process.output:
            info["printed"] = clip(process.output, SHOWN_TEXT)
        return score

    def _stages(self, checker: Checker, info: dict[str, Any]) -> float:
        candidate = checker.candidate
        # A fault in get_inputs() shows here first, where it is not the candidate's.
        checker.reference("draw_inputs", secret(), None)
        checker.reference("release")
        candidate("load")
        candidate("draw_parameters", secret())
        candidate.stage = "run"
        candidate("draw_inputs", secret(), None)
        kernels = _kernels(candidate("compile"))
        info["kernels"] = kernels[:SHOWN_KERNELS]
        scales = checker.check()
        if not self.schedule:
            info |= {"correct": True, "timing": "not timed: there is no GPU"}
            spills = any(kernel["spilled_bytes"] for kernel in kernels)
            return verdict.NOT_TIMED_AND_SPILLING if spills else verdict.NOT_TIMED
        candidate.stage = "timing"
        # Signed inputs show a loss of precision that sums of positive ones hide.
        info |= measure(checker, 1.0 if 1.0 in scales else scales[0], self.schedule)
        info |= {"correct": True, "timed": True}
        return verdict.timed_score(info["speedup"])


def _note(rejection: Rejected, info: dict[str, Any]) -> float:
    info |= {"stage": rejection.stage, "error": clip(str(rejection), SHOWN_TEXT)}
    info |= {name: fact for name, fact in rejection.facts.items() if fact is not None}
    if rejection.stage == verdict.UNJUDGED:
        info["timing"] = "not timed: there is no GPU, and only one could tell whether it is right"
    return rejection.score


def _kernels(reply: Any) -> list[dict[str, Any]]:
    try:
        return [
            {"name": str(each["name"])[:100], **{key: int(each[key]) for key in RESOURCES}}
            for each in reply
        ]
    except (TypeError, ValueError, KeyError, OverflowError):
        raise Rejected("rules", GARBLED) from None
