"""Optimization where every evaluation is dear."""

import importlib as _importlib

__version__ = "0.1.0"

# Each public name is imported on first use, so that the command line and worker processes start at
# once. Type checkers read the same list in __init__.pyi.
_NAMES = {
    "core.errors": ["EvaluatorFault", "InputError"],
    "core.image": ["Image"],
    "core.model.settings": ["Model"],
    "core.sandbox.box": ["Sandbox"],
    "core.sandbox.process": ["Denied", "SandboxFailure"],
    "evaluators.domains": ["Domain", "domain"],
    "solvers.agent.settings": ["Agent"],
    "solvers.numeric.engine": ["Call", "Controller"],
    "solvers.minimize": ["minimize", "scipy_method"],
    "solvers.optimizer": ["Optimizer"],
    "solvers.text.backends": ["Backend", "Plan"],
    "solvers.text.proposal.briefs": ["DEFAULT_REFINER_PROMPT"],
    "solvers.text.evaluation.capture": ["LogContext", "get_log_context", "log", "set_log_context"],
    "solvers.text.config": [
        "EngineConfig",
        "GEPAConfig",
        "MergeConfig",
        "RefinerConfig",
        "ReflectionConfig",
        "TrackingConfig",
    ],
    "solvers.text.interface": [
        "Candidate",
        "Evaluator",
        "GEPACallback",
        "LanguageModel",
        "OptimizationState",
        "SideInfo",
        "StopperProtocol",
    ],
    "solvers.text.proposal.models": ["make_litellm_lm"],
    "solvers.text.optimize": ["optimize_anything"],
    "solvers.text.result": ["GEPAResult"],
    "solvers.text.state": ["SearchState"],
    "solvers.text.stoppers": [
        "CompositeStopper",
        "FileStopper",
        "MaxCandidateProposalsStopper",
        "MaxMetricCallsStopper",
        "MaxReflectionCostStopper",
        "MaxTrackedCandidatesStopper",
        "NoImprovementStopper",
        "ScoreThresholdStopper",
        "SignalStopper",
        "TimeoutStopCondition",
    ],
}
_MODULES = {name: f"{__name__}.{module}" for module, names in _NAMES.items() for name in names}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(_importlib.import_module(_MODULES[name]), name)


def __dir__() -> list[str]:
    return list(__all__)
