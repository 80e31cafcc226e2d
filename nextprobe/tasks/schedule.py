"""Which trials are still to run, and which of them share a task."""

from collections import deque

from nextprobe.tasks.manifest import Manifest, Trial
from nextprobe.tasks.spool import INTERRUPTED, OUTAGE, Row

# A Prefect task costs tens of milliseconds, so it should hold a few seconds of work.
TASK_SECONDS = 3.0
MOST_TRIALS_A_TASK = 200

Job = tuple[Trial, int]
"""A trial and the number of its next attempt."""


class Schedule:
    """Hands out the unfinished trials in batches, sized by how long earlier ones took.

    An agent's trial has a task to itself, and one model call under way at a time. So a limit on
    these trials is one on calls, whatever the harness, and no trial's time goes in queueing.
    """

    def __init__(self, manifest: Manifest, attempts: list[Row], workers: int) -> None:
        ended = {_trial(row) for row in attempts if row["status"] not in (INTERRUPTED, OUTAGE)}
        latest = {_trial(r): r["attempt"] for r in sorted(attempts, key=lambda r: r["attempt"])}
        jobs = [(t, latest.get(t, 0) + 1) for t in manifest.trials() if t not in ended]
        self._agents = {arm.name for arm in manifest.settings.arms if arm.model}
        self._waiting = deque(job for job in jobs if job[0].arm not in self._agents)
        self._waiting_agents = deque(job for job in jobs if job[0].arm in self._agents)
        self._free_calls = manifest.settings.model_concurrency
        self._fixed_size, self._workers = manifest.settings.trials_per_task, workers
        self._seconds: dict[str, float] = {}

    def __len__(self) -> int:
        return len(self._waiting) + len(self._waiting_agents)

    def waiting(self) -> list[Trial]:
        """The trials not yet handed out."""
        return [trial for trial, _ in (*self._waiting_agents, *self._waiting)]

    def learn(self, summaries: list[Row]) -> None:
        """Note the trials that have ended, and a moving average of each arm's seconds a trial."""
        for row in summaries:
            self._free_calls += row["arm"] in self._agents
            wall = float(row["wall_seconds"])
            self._seconds[row["arm"]] = 0.7 * self._seconds.get(row["arm"], wall) + 0.3 * wall

    def next_batch(self) -> list[Job]:
        """The next task's trials; none if all must wait for a model call to be free. An arm
        that has not been timed is taken to be dear."""
        if self._waiting_agents and self._free_calls:
            self._free_calls -= 1
            return [self._waiting_agents.popleft()]
        left = len(self._waiting)
        if self._fixed_size:
            return [self._waiting.popleft() for _ in range(min(self._fixed_size, left))]
        # Batches shrink towards the end, so that the workers finish together.
        most = min(MOST_TRIALS_A_TASK, 1 + left // (2 * self._workers), left)
        batch: list[Job] = []
        seconds = 0.0
        while len(batch) < most and seconds < TASK_SECONDS:
            batch.append(self._waiting.popleft())
            seconds += self._seconds.get(batch[-1][0].arm, TASK_SECONDS)
        return batch


def _trial(summary: Row) -> Trial:
    return Trial(summary["arm"], summary["problem"], summary["repetition"])
