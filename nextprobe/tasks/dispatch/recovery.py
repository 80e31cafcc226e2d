"""The rules by which a trial runs again. They look at how attempts ended, never at their values."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from nextprobe.tasks.setup.manifest import Trial
from nextprobe.tasks.setup.settings import Retries
from nextprobe.tasks.storage.spool import COMPLETED, INTERRUPTED, OUTAGE, Row, trial_of


class Attempts:
    """The status of every attempt so far."""

    def __init__(self, retries: Retries, summaries: Iterable[Row]) -> None:
        self._retries = retries.model_dump()
        self._statuses: dict[Trial, dict[int, str]] = defaultdict(dict)
        for summary in summaries:
            self.add(summary)

    def add(self, summary: Row) -> None:
        """Take note of an attempt."""
        self._statuses[trial_of(summary)][summary["attempt"]] = summary["status"]

    def next_number(self, trial: Trial) -> int:
        """From 1."""
        return max(self._statuses.get(trial, ()), default=0) + 1

    def is_due(self, trial: Trial) -> bool:
        """Whether it has yet to run. Being cut off, or losing a model, uses up no retry."""
        statuses = [status for _, status in sorted(self._statuses.get(trial, {}).items())]
        ended = [status for status in statuses if status != INTERRUPTED]
        if COMPLETED in ended:
            return False
        if not ended or ended[-1] == OUTAGE:
            return True
        return bool(Counter(ended)[ended[-1]] <= self._retries[ended[-1]])
