"""A sweep in MLflow: a parent run that holds the report, and a child run for each arm."""

import hashlib
from pathlib import Path

import pandas as pd
from mlflow import MlflowClient

from nextprobe.core.tracking import experiment, log_values, tracking_uri, web_address
from nextprobe.profiles.changes import WORSE
from nextprobe.profiles.summary import metric_name
from nextprobe.tasks.reporting.traces import SWEEP_TAG, link, log_traces
from nextprobe.tasks.reporting.views import Outcome
from nextprobe.tasks.setup.manifest import Manifest

RESULTS_TAG, FOLDER_TAG = "nextprobe.results", "nextprobe.folder"
NAME_TAG = "nextprobe.name"  # A hash, since a filter has no way to quote every name.


def folders_of(name: str) -> list[str]:
    """Where the latest sweeps of this name are kept, as far as MLflow knows."""
    client = MlflowClient(tracking_uri())
    runs = client.search_runs(
        [experiment(client)], f"tags.`{NAME_TAG}` = '{_digest(name)}'", max_results=20
    )
    return [run.data.tags[FOLDER_TAG] for run in runs]


def log_sweep(manifest: Manifest, outcome: Outcome, folder: Path) -> str | None:
    """Log a sweep once, and give its page if MLflow has a web address. If the results have changed
    since it was logged, the new runs replace the old."""
    client = MlflowClient(tracking_uri())
    experiment_id = experiment(client)
    summary, comparison, faults = outcome.summary, outcome.comparison, outcome.audit.faults
    results = _digest(summary.scores.to_json(), comparison.changes.to_json(), str(bool(faults)))
    earlier = client.search_runs([experiment_id], f"tags.`{SWEEP_TAG}` = '{manifest.id}'")
    for run in earlier:
        if run.data.tags.get(RESULTS_TAG) == results:
            return _page(client, experiment_id, run.info.run_id)

    traces = log_traces(client, experiment_id, manifest.id, folder, summary.trials)
    tags = {FOLDER_TAG: outcome.address, NAME_TAG: _digest(manifest.settings.name)}
    tags |= {"verdict": summary.verdict, "verified": str(not faults).lower(), **summary.tags()}
    if comparison.baseline:
        tags |= {"baseline": comparison.baseline} | _regression(comparison.changes)

    def create(name: str, tags: dict[str, str]) -> str:
        run = client.create_run(experiment_id, run_name=name, tags={SWEEP_TAG: manifest.id, **tags})
        return str(run.info.run_id)

    shared, parent = outcome.facts, create(manifest.settings.name, tags)
    arms = ", ".join(arm.name for arm in manifest.settings.arms)
    versions = {f"version.{name}": value for name, value in manifest.versions[-1].items()}
    log_values(client, parent, shared | versions | {"arms": arms}, summary.headline())
    for path in (folder / "report.html", folder / "manifest.json", *folder.glob("[!.]*.parquet")):
        client.log_artifact(parent, str(path))
    client.log_artifacts(parent, str(folder / "profiles"), "profiles")
    # MLflow lists the newest first, so the best arm is logged last.
    for name, metrics in reversed(summary.metrics().items()):
        changes = comparison.changes[comparison.changes["arm"] == name]
        child = create(name, {"mlflow.parentRunId": parent} | _regression(changes))
        for row in changes.itertuples():
            figures = {"change": row.change, "change_low": row.low, "change_high": row.high}
            metrics |= {metric_name(row.problem, key): value for key, value in figures.items()}
        arm = manifest.arms[name]
        own = {"sweep": manifest.settings.name, "solver": arm.solver, "about": arm.about}
        own |= arm.agent
        log_values(client, child, shared | own, metrics)
        link(client, traces.get(name, []), child)
        client.set_terminated(child)
    client.set_terminated(parent)
    for run in earlier:
        client.delete_run(run.info.run_id)
    client.set_tag(parent, RESULTS_TAG, results)
    return _page(client, experiment_id, parent)


def _regression(changes: pd.DataFrame) -> dict[str, str]:
    return {"regression": str((changes["verdict"] == WORSE).any()).lower()} if len(changes) else {}


def _digest(*texts: str) -> str:
    return hashlib.sha256("\n".join(texts).encode()).hexdigest()[:16]


def _page(client: MlflowClient, experiment_id: str, run: str) -> str | None:
    address = web_address(client.tracking_uri)
    return address and f"{address}/#/experiments/{experiment_id}/runs/{run}"
