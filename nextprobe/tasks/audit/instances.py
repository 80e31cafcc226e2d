"""Each numerical attempt against the instance that its seed gives: start, rotation and noise."""

import functools

import numpy as np
from numpy.typing import NDArray

from nextprobe.core import plugins
from nextprobe.core.types import Array
from nextprobe.evaluators.features import NOISE, Instance, observations, run_seed
from nextprobe.evaluators.problem import Library
from nextprobe.tasks.audit.findings import Check, Findings
from nextprobe.tasks.audit.history import History, Places, Record
from nextprobe.tasks.setup.manifest import Manifest

# Another machine's BLAS changes the last digits of a rotation, and so of a start.
ROUNDING = 1e-12
MOST_DEVIATIONS = 8
# A file holds neighbouring trials, so few instances are needed at a time.
INSTANCES_KEPT = 4096


class Instances:
    """With no library, starts are only compared between arms."""

    def __init__(self, manifest: Manifest, library: Library | None, found: Findings) -> None:
        self._library, self._found = library, found
        self._spec, self._seed = manifest.settings.problems, manifest.settings.seed
        self._starts: dict[tuple[str, int], tuple[Array, str]] = {}
        self.get = functools.lru_cache(INSTANCES_KEPT)(self._make)
        found.begin(Check.STARTS, Check.OBSERVED)

    def check(self, history: History, record: Record, rows: Places) -> None:
        """Check an attempt that is in good shape."""
        self._check_start(record, history.points(rows[:1])[0])
        clean, observed = history.column("clean")[rows], history.column("observed")[rows]
        if (wrong := np.flatnonzero(~self._follows(record, clean, observed))).size:
            at = wrong[0]
            what = f"evaluation {at + 1} has observed = {observed[at]} for clean = {clean[at]}"
            record.blame(self._found, Check.OBSERVED, "observed", what, wrong.size)

    def _make(self, problem: str, repetition: int) -> Instance:
        assert self._library is not None
        original, seed = self._library.original(problem, repetition), self._seed_of(repetition)
        instance = Instance(original, self._spec.features, seed)
        if (rotation := instance.rotation) is not None:
            self._found.begin(Check.ROTATIONS)
            error = np.abs(rotation.T @ rotation - np.eye(len(rotation))).max()
            if not error <= ROUNDING:
                what = (
                    f"The rotation of {problem!r}, repetition {repetition}, is {error:.1e} from "
                    "orthogonal"
                )
                remedy = "Reinstall optiprofiler, and run the sweep into a new folder"
                self._found.fault(Check.ROTATIONS, "rotation", what, remedy)
        return instance

    def _seed_of(self, repetition: int) -> int:
        return run_seed(self._seed, repetition)

    def _check_start(self, record: Record, start: Array) -> None:
        arm, problem, repetition, _ = record.key
        if (known := self._starts.get((problem, repetition))) is None:
            known = start, f"{arm!r} starts at"
            if self._library:
                known = self.get(problem, repetition).x0, "its seed gives"
            self._starts[problem, repetition] = known
        due, source = known
        if not np.abs(start - due).max() <= ROUNDING * np.abs(due).max():
            what = f"it starts at {start.tolist()}, and {source} {due.tolist()}"
            record.blame(self._found, Check.STARTS, "start", what)

    def _follows(self, record: Record, clean: Array, observed: Array) -> NDArray[np.bool_]:
        """Where the observed value is the one that the instance's own draws give."""
        features, key = self._spec.features, record.key
        due = observations(clean, key.problem, features, self._seed_of(key.repetition))
        follows: NDArray[np.bool_] = (observed == due) | (np.isnan(observed) & np.isnan(due))
        if follows.all() or not plugins.is_reference(self._spec.library):
            return follows
        # A user's objective that raises leaves a NaN and takes no draw, which shifts the rest.
        reach = MOST_DEVIATIONS * NOISE * np.maximum(1, np.abs(clean)) * ("noisy" in features)
        near = (observed == clean) | (np.isfinite(clean) & (np.abs(observed - clean) <= reach))
        lost = np.isnan(observed) & (np.isnan(clean) | ("random_nan" in features))
        follows |= np.logical_or.accumulate(np.isnan(clean)) & (near | lost)
        return follows
