"""A user's evaluator: how it is called, and what its answer means."""

import inspect
import math
import reprlib
import traceback
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

from nextprobe.core.errors import EvaluatorFault, InputError
from nextprobe.core.reals import members, real
from nextprobe.core.secrets import Secrets
from nextprobe.solvers.text.config import EngineConfig
from nextprobe.solvers.text.entry import Outcome
from nextprobe.solvers.text.evaluation.capture import STREAMS, LogContext, logging_to
from nextprobe.solvers.text.evaluation.workers import TimedOut, Workers
from nextprobe.solvers.text.interface import Candidate, OptimizationState, SideInfo
from nextprobe.solvers.text.side_info import Plain

COST = "evaluation_cost"
LARGEST_SCORE = 1e150
MOST_METRICS = 100


class Request(NamedTuple):
    """The arguments of one evaluation."""

    candidate: str | Candidate
    example: Any
    state: OptimizationState
    is_held_out: bool


class Caller:
    """Threads may share it. If there is a `batch` function, it gets all the requests."""

    def __init__(
        self,
        single: Callable[..., Any] | None,
        batch: Callable[..., Any] | None,
        has_examples: bool,
        engine: EngineConfig,
        workers: Workers,
        secrets: Secrets,
    ) -> None:
        for name, given in (("evaluator", single), ("batch_evaluator", batch)):
            if given is not None and not callable(given):
                raise InputError(f"{name} must be a function, not {type(given).__name__}.")
        if (function := batch if batch is not None else single) is None:
            raise InputError("Give an evaluator: a function from a candidate to its score.")
        self.function, self.is_batch = function, batch is not None
        self._engine, self._workers, self._secrets = engine, workers, secrets
        offered = ["example", "opt_state"] if has_examples else ["opt_state"]
        self._names = _wanted(function, ["opt_states"] if self.is_batch else offered)
        self.wants_state = bool(self._names & {"opt_state", "opt_states"})

    def __call__(self, requests: list[Request]) -> list[Outcome]:
        if self.is_batch:
            first: Any = [(request.candidate, request.example) for request in requests]
            values: dict[str, Any] = {"opt_states": [request.state for request in requests]}
        else:
            [(first, example, state, _)] = requests
            values = {"example": example, "opt_state": state}
        call = partial(self.function, first, **{name: values[name] for name in self._names})
        context = LogContext(STREAMS if self._engine.capture_stdio else ())
        try:
            with logging_to(context):
                answer = self._workers.call(call, self._engine.evaluation_timeout)
            answers = _each(answer, len(requests)) if self.is_batch else [answer]
            results = list(map(_split, answers))
        except TimedOut as error:
            results = [(math.nan, {"error": str(error)})] * len(requests)
        except (Exception, SystemExit) as error:
            if isinstance(error, EvaluatorFault):
                raise
            if self._engine.raise_on_exception:
                error.add_note("With raise_on_exception=False, this would be a failed evaluation.")
                raise
            results = [(math.nan, {"error": _traceback(error)})] * len(requests)
        printed = {name: text for name in context.streams() if (text := context.drain(name))}
        # What a batch printed may tell of any example in it.
        is_secret = any(request.is_held_out for request in requests)
        return [
            self._outcome(score, info, printed if request.is_held_out == is_secret else {})
            for request, (score, info) in zip(requests, results, strict=True)
        ]

    def _outcome(self, score: float, info: SideInfo, printed: dict[str, str]) -> Outcome:
        given = info | {f"captured_{k}" if k in info else k: text for k, text in printed.items()}
        if not abs(score) < LARGEST_SCORE:
            given.setdefault("error", f"The evaluator gave the score {score}, which is a failure.")
            score = math.nan
        plain, cost = Plain(given, self._secrets), max(_number(given.get(COST)) or 0.0, 0.0)
        scores = given.get("scores")
        named = list(scores.items())[:MOST_METRICS] if isinstance(scores, Mapping) else []
        metrics = {str(name): x for name, value in named if (x := _number(value)) is not None}
        metrics = {self._secrets.redact(k): x for k, x in metrics.items() if not math.isnan(score)}
        return Outcome(score, plain.data, given, metrics, cost, plain.pictures, plain.is_cut)


def _wanted(function: Callable[..., Any], offered: list[str]) -> set[str]:
    """Which of the offered keywords a function takes, or a refusal if it needs another."""
    try:
        signature = inspect.signature(function)
    except ValueError:  # Some built-in functions have none.
        return set()
    takes_any = any(p.kind is p.VAR_KEYWORD for p in signature.parameters.values())
    names = {name for name in offered if takes_any or name in signature.parameters}
    try:
        signature.bind(None, **dict.fromkeys(names))
    except TypeError as error:
        raise InputError(
            f"The evaluator cannot be called ({error}). After its first argument it can get "
            f"{' and '.join(offered)}, by name."
            + " An example needs a dataset."
            * (len(offered) < 2)
        ) from None
    return names


def _each(answer: Any, count: int) -> list[Any]:
    answers = members(answer)
    if len(answers) != count:
        raise InputError(f"batch_evaluator gave {len(answers)} results for {count} pairs.")
    return answers


def _split(answer: Any) -> tuple[float, SideInfo]:
    score, info = answer if isinstance(answer, tuple | list) and len(answer) == 2 else (answer, {})
    try:
        value = real(score, "The score", truth=True)
    except InputError as error:
        raise InputError(
            f"An evaluator returns a score or (score, side_info), not {reprlib.repr(answer)}. "
            f"{error}"
        ) from None
    if not isinstance(info, Mapping):
        return value, {} if info is None else {"feedback": info}
    if info.get(COST) is not None:  # Taken for 0, it would let the run pass its `max_cost`.
        real(info[COST], COST)
    return value, dict(info)


def _number(value: Any) -> float | None:
    """A sub-score or a cost, unless it is missing or no number."""
    if value is None:
        return None
    try:
        number = real(value, "It", truth=True)
    except InputError:
        return None
    return number if abs(number) < LARGEST_SCORE else None


def _traceback(error: BaseException) -> str:
    """Without our own frames, which tell a proposer nothing."""
    report = traceback.TracebackException.from_exception(error)
    ours = __file__.rpartition("evaluation")[0], "concurrent/futures"
    report.stack[:] = [f for f in report.stack if not any(path in f.filename for path in ours)]
    return "".join(report.format())
