"""The steps of a sweep in this process, with neither workers nor Prefect."""

from nextprobe.tasks.dispatch import planning
from nextprobe.tasks.dispatch.rechecking import _recheck, supersede
from nextprobe.tasks.dispatch.schedule import Schedule
from nextprobe.tasks.dispatch.worker import run_trial
from nextprobe.tasks.storage import spool
from nextprobe.tasks.storage.mending import mend
from nextprobe.tasks.storage.store import Store
from nextprobe.tasks.suites import suite_of


def attempt(manifest, store, key, batch=""):
    budget = manifest.budgets()[key.trial.problem]
    run_trial(manifest, key, spool.begin(store.spools, key, budget, batch))


def recover(manifest, store):
    return store.recover(suite_of(manifest).columns)


def resume(planned, folder):
    """Run each trial that is due once, and give the manifest and the attempts that were made."""
    with planning.claim(planned, folder) as manifest:
        mend(store := Store(folder))
        recover(manifest, store)
        starts = list(suite_of(manifest).starts(store))
        supersede(manifest, store, [row for start in starts for row in _recheck(manifest, start)])
        schedule, made = Schedule(manifest, store.summaries()), []
        while keys := schedule.next_batch(1):
            made += keys
        for key in made:
            attempt(manifest, store, key)
        recover(manifest, store)
    return manifest, made


def summarize(manifest, folder):
    """Write the tables without the page."""
    summary = suite_of(manifest).summarize(store := Store(folder))
    for name, table in {"trials": store.trials(), **summary.tables()}.items():
        store.save_table(name, table)
    return summary
