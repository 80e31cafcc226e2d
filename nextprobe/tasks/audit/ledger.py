"""The attempts of each trial: none missing, none doubled, and the count of them all."""

from collections import defaultdict
from itertools import pairwise
from pathlib import Path

from nextprobe.tasks.audit.findings import RUN_AGAIN, Check, Findings, counted
from nextprobe.tasks.audit.history import Record, trial_name
from nextprobe.tasks.setup.manifest import Manifest
from nextprobe.tasks.storage.spool import COMPLETED, INTERRUPTED
from nextprobe.tasks.storage.store import Store


class Ledger:
    """`selected` has the attempt that counts for each planned trial: its latest that ended."""

    def __init__(self, manifest: Manifest, records: list[Record]) -> None:
        self.records = records
        self._by_trial: dict[tuple[str, str, int], list[Record]] = defaultdict(list)
        for record in sorted(records, key=lambda record: record.key.attempt):
            self._by_trial[record.key[:3]].append(record)
        self._planned = [(t.arm, t.problem, t.repetition) for t in manifest.trials()]
        self.selected = {
            trial: record
            for trial in self._planned
            for record in self._by_trial.get(trial, ())
            if record.summary["status"] != INTERRUPTED
        }

    def check(self, folder: Path, found: Findings) -> None:
        """Report the trials with too few attempts or too many."""
        found.begin(Check.ATTEMPTS)
        unsealed = len(list(Store(folder).spools.glob("[!.]*.jsonl")))
        running = f"running/ holds {counted(unsealed, 'unsealed attempt')}"
        if missing := [trial for trial in self._planned if trial not in self.selected]:
            what = f"No attempt has ended for {trial_name(*missing[0])}"
            remedy = RUN_AGAIN
            if unsealed:
                remedy = f"The sweep is unfinished, as {running}: wait for it, or run it again"
            found.fault(Check.ATTEMPTS, "missing", what, remedy, len(missing))
        elif unsealed:
            found.note(f"Not checked: {running}. The next run of the sweep takes them in.")
        gaps = 0
        for attempts in self._by_trial.values():
            gaps += attempts[-1].key.attempt > len(attempts)
            for before, record in pairwise(attempts):
                if before.key == record.key and before.file == record.file:
                    record.blame(found, Check.ATTEMPTS, "twice", "it has two summaries")
                elif before.key == record.key:
                    what = f"{record.key}: it stands in both {before.file} and {record.file}"
                    remedy = f"{RUN_AGAIN}, which sets one of the two aside"
                    found.fault(Check.ATTEMPTS, "doubled", what, remedy)
                elif before.summary["status"] == COMPLETED:
                    what = f"it ran after attempt {before.key.attempt} had completed"
                    record.blame(found, Check.ATTEMPTS, "rerun", what)
        if gaps:
            found.note(f"An earlier attempt is no longer on record for {counted(gaps, 'trial')}.")

    def accounting(self) -> dict[str, int]:
        """Attempts are selected, superseded, interrupted, or of trials that are not planned."""
        chosen = [record.summary for record in self.selected.values()]
        completed = sum(summary["status"] == COMPLETED for summary in chosen)
        planned = [r.summary for trial in self._planned for r in self._by_trial.get(trial, ())]
        interrupted = sum(summary["status"] == INTERRUPTED for summary in planned)
        spent = sum(summary["evaluations"] for summary in chosen)
        all_spent = sum(record.summary["evaluations"] for record in self.records)
        return {
            "planned trials": len(self._planned),
            "selected": len(chosen),
            "completed": completed,
            "failed": len(chosen) - completed,
            "missing": len(self._planned) - len(chosen),
            "attempts": len(self.records),
            "superseded attempts": len(planned) - interrupted - len(chosen),
            "interrupted attempts": interrupted,
            "attempts no longer planned": len(self.records) - len(planned),
            "evaluations in selected attempts": spent,
            "evaluations in other attempts": all_spent - spent,
        }
