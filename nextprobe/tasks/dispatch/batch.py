"""Trials that run one after another, and are stored together."""

import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field

from nextprobe.tasks.dispatch.pool import Pool, PoolClosedError
from nextprobe.tasks.setup.manifest import Manifest
from nextprobe.tasks.storage import spool
from nextprobe.tasks.storage.attempts import Key, Row
from nextprobe.tasks.storage.location import Location
from nextprobe.tasks.storage.store import HISTORIES, Store
from nextprobe.tasks.suites import suite_of


@dataclass(frozen=True)
class Batch:
    """No trial begins once `seconds` have passed: the rest go back to the schedule."""

    address: str
    attempts: list[Key]
    seconds: float
    name: str = field(default_factory=lambda: uuid.uuid4().hex)

    @property
    def title(self) -> str:
        """Its name in Prefect's pages."""
        first = self.attempts[0].trial
        more = f" and {len(self.attempts) - 1} more" if len(self.attempts) > 1 else ""
        return f"{first.arm} on {first.problem} #{first.repetition}{more}"

    def run(
        self, location: Location, pool: Pool, is_wanted: Callable[[], bool] = lambda: True
    ) -> list[Row]:
        """Run trials in a worker process, store them, and give their summaries.

        A cluster that loses a worker hands it out again. What that had done is then only stored.
        """
        manifest, store = Manifest.load(location.folder), Store(location.folder)
        suite, history = suite_of(manifest), store.file_of(self.name)
        own = [name for key in self.attempts for name in suite.journals(key)]
        location.pull(*own, f"{HISTORIES}/{history.name}")
        is_new = not (history.exists() or store.unsealed(self.name))
        budgets, deadline = manifest.budgets(), time.monotonic() + self.seconds
        try:
            for key in self.attempts if is_new else ():
                path = spool.begin(store.spools, key, budgets[key.trial.problem], self.name)
                pool.run(key, path, manifest.settings.time_limit, is_wanted)
                if time.monotonic() > deadline:
                    break
        except PoolClosedError:
            pass  # The sweep is being stopped. What has run is still stored.
        except spool.Unrecorded as fault:
            raise OSError(*fault.args) from None
        summaries = store.seal(self.name, suite.columns)
        sealed = history, *store.checksums(self.name).get(history, ())
        location.push(*own, *(path.relative_to(location.folder).as_posix() for path in sealed))
        return summaries
