"""Conditions that end a run, for `GEPAConfig(stop_callbacks=...)`. Each is asked between rounds."""

import math
import os
import signal
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from nextprobe.core.checks import optional_number, whole_number
from nextprobe.core.errors import InputError
from nextprobe.core.names import choose
from nextprobe.solvers.text.interface import StopperProtocol
from nextprobe.solvers.text.state import SearchState


class MaxMetricCallsStopper:
    """The same ceiling as `max_metric_calls`."""

    def __init__(self, max_metric_calls: int) -> None:
        self.max_metric_calls = whole_number(max_metric_calls, "max_metric_calls")

    def __call__(self, gepa_state: SearchState) -> bool:
        return gepa_state.total_num_evals >= self.max_metric_calls


class MaxCandidateProposalsStopper:
    """The same ceiling as `max_candidate_proposals`."""

    def __init__(self, max_proposals: int) -> None:
        self.max_proposals = max_proposals and whole_number(max_proposals, "max_proposals")

    def __call__(self, gepa_state: SearchState) -> bool:
        return gepa_state.i + 1 >= self.max_proposals


class MaxTrackedCandidatesStopper:
    """Stops when so many candidates have been kept."""

    def __init__(self, max_tracked_candidates: int) -> None:
        self.max_tracked_candidates = whole_number(max_tracked_candidates, "max_tracked_candidates")

    def __call__(self, gepa_state: SearchState) -> bool:
        return len(gepa_state) >= self.max_tracked_candidates


class MaxReflectionCostStopper:
    """Stops at a cost of the run's proposer, or at the `total_cost` of `reflection_lm`."""

    def __init__(self, max_reflection_cost_usd: float, reflection_lm: Any = None) -> None:
        optional_number(max_reflection_cost_usd, "max_reflection_cost_usd", above=0)
        self.max_reflection_cost_usd, self.reflection_lm = max_reflection_cost_usd, reflection_lm

    def __call__(self, gepa_state: SearchState) -> bool:
        cost = getattr(self.reflection_lm, "total_cost", gepa_state.reflection_cost)
        return bool(cost >= self.max_reflection_cost_usd)


class TimeoutStopCondition:
    """Stops so many seconds after it was made."""

    def __init__(self, timeout_seconds: float) -> None:
        optional_number(timeout_seconds, "timeout_seconds")
        self.timeout_seconds, self.start_time = timeout_seconds, time.time()

    def __call__(self, gepa_state: SearchState) -> bool:
        return time.time() - self.start_time > self.timeout_seconds


class ScoreThresholdStopper:
    """Stops when a fully scored candidate has reached a score."""

    def __init__(self, threshold: float) -> None:
        optional_number(threshold, "threshold")
        self.threshold = threshold

    def __call__(self, gepa_state: SearchState) -> bool:
        return gepa_state.best_score >= self.threshold


class NoImprovementStopper:
    """Stops after so many proposals without a better score."""

    def __init__(self, max_iterations_without_improvement: int) -> None:
        name = "max_iterations_without_improvement"
        self.max_iterations_without_improvement = whole_number(
            max_iterations_without_improvement, name
        )
        self.reset()

    def reset(self) -> None:
        """Count afresh."""
        self._best, self._since = -math.inf, math.inf

    def __call__(self, gepa_state: SearchState) -> bool:
        if gepa_state.best_score > self._best or gepa_state.i < self._since:
            self._best, self._since = gepa_state.best_score, gepa_state.i
        return gepa_state.i - self._since >= self.max_iterations_without_improvement


class FileStopper:
    """Stops when a file exists."""

    def __init__(self, stop_file_path: str | os.PathLike[str]) -> None:
        self.stop_file_path = stop_file_path

    def remove_stop_file(self) -> None:
        """So that the run can be resumed."""
        Path(self.stop_file_path).unlink(missing_ok=True)

    def __call__(self, gepa_state: SearchState) -> bool:
        return Path(self.stop_file_path).exists()


class SignalStopper:
    """Stops after one of the signals, by default SIGINT and SIGTERM. Make it in the main thread."""

    def __init__(self, signals: Iterable[int] | None = None) -> None:
        self._received = False
        numbers = signals or (signal.SIGINT, signal.SIGTERM)
        self._handlers = {number: signal.signal(number, self._receive) for number in numbers}

    def cleanup(self) -> None:
        """Put the earlier handlers back."""
        for number, handler in self._handlers.items():
            signal.signal(number, handler)

    def _receive(self, *_: object) -> None:
        self._received = True

    def __call__(self, gepa_state: SearchState) -> bool:
        return self._received


class CompositeStopper:
    """Stops when "any" of its stoppers would, or when "all" would."""

    def __init__(self, *stoppers: StopperProtocol, mode: str = "any") -> None:
        self.stoppers, self.mode = stoppers, choose("mode", mode, ("any", "all"))

    def __call__(self, gepa_state: SearchState) -> bool:
        answers = [stopper(gepa_state) for stopper in self.stoppers]
        return any(answers) if self.mode == "any" else all(answers)


def flattened(given: Any) -> Iterator[StopperProtocol]:
    """The stoppers of which any one ends the run."""
    if getattr(given, "mode", "") == "any" and hasattr(given, "stoppers"):
        given = list(given.stoppers)
    if isinstance(given, list | tuple):
        for stopper in given:
            yield from flattened(stopper)
    elif callable(given):
        yield given
    elif given is not None:
        raise InputError(f"A stopper is a function of the search's state, not {given!r}.")


def lowest(own: Any, stoppers: Iterable[object], attribute: str) -> Any:
    """A limit in the settings, or a lower one in a stopper. Stoppers are known by their
    attributes, so that those of gepa itself are ceilings too."""
    limits = [own, *(getattr(stopper, attribute, None) for stopper in stoppers)]
    return min((limit for limit in limits if limit is not None), default=None)
