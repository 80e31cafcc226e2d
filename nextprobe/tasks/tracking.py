"""A sweep in MLflow: a parent run that holds the report, and a child run for each arm."""

import hashlib
import logging
import math
import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

import filelock
from mlflow import MlflowClient
from mlflow.entities import Metric, Param

from nextprobe.core.files import home, replacing
from nextprobe.profiles.summary import Summary
from nextprobe.tasks.manifest import Manifest
from nextprobe.tasks.traces import SWEEP_TAG, link, log_traces

EXPERIMENT = "nextprobe"
RESULTS_TAG = "nextprobe.results"
LONGEST_PARAMETER = 6000
ARTIFACTS = ("report.html", "manifest.json", "scores.parquet", "pairs.parquet", "trials.parquet")


def local_database() -> Path:
    """The SQLite store that is used when MLFLOW_TRACKING_URI is not set."""
    return home() / "mlflow.db"


def tracking_uri() -> str:
    """Where runs go. The local store is made at first need."""
    if uri := os.environ.get("MLFLOW_TRACKING_URI"):
        return uri
    logging.getLogger("mlflow").setLevel(logging.ERROR)
    database = local_database()
    database.parent.mkdir(parents=True, exist_ok=True)
    # MLflow's first migration survives neither a second process nor a kill.
    with filelock.FileLock(database.with_suffix(".lock")):
        if not database.exists():
            with replacing(database) as draft:
                _experiment(MlflowClient(_sqlite(draft)), home() / "artifacts")
    return _sqlite(database)


def _sqlite(path: Path) -> str:
    return f"sqlite:///{quote(str(path))}"


def _experiment(client: MlflowClient, artifacts: Path | None = None) -> str:
    found = client.get_experiment_by_name(EXPERIMENT)
    if found is None:
        # Without this tag MLflow's pages open on traces of language models, not on runs.
        tags = {"mlflow.experimentKind": "custom_model_development"}
        return client.create_experiment(EXPERIMENT, artifacts.as_uri() if artifacts else None, tags)
    if found.lifecycle_stage != "active":
        client.restore_experiment(found.experiment_id)
    return str(found.experiment_id)


def experiment_page(uri: str) -> str:
    """Where the sweeps are in MLflow's pages, relative to its address."""
    found = MlflowClient(uri).get_experiment_by_name(EXPERIMENT)
    if found is None:
        return "/"
    # The other workflow, MLflow's default, has no way back to this page in its menu.
    return f"/#/experiments/{found.experiment_id}/runs?workflowType=machine_learning"


def log_sweep(manifest: Manifest, summary: Summary, folder: Path) -> None:
    """Log a sweep once. If its results have changed since, the new runs replace the old."""
    client = MlflowClient(tracking_uri())
    experiment = _experiment(client)
    results = hashlib.sha256(summary.scores.to_json().encode()).hexdigest()[:16]
    earlier = client.search_runs([experiment], f"tags.`{SWEEP_TAG}` = '{manifest.id}'")
    if any(run.data.tags.get(RESULTS_TAG) == results for run in earlier):
        return

    traces = log_traces(client, experiment, manifest.id, folder, summary.results.trials)

    def create(name: str, tags: dict[str, str]) -> str:
        run = client.create_run(experiment, run_name=name, tags={SWEEP_TAG: manifest.id, **tags})
        return str(run.info.run_id)

    shared, leader = manifest.facts(), summary.scores.iloc[0]
    parent = create(
        manifest.settings.name,
        {"nextprobe.folder": str(folder), "leader": leader["arm"], "verdict": summary.verdict},
    )
    arms = ", ".join(arm.name for arm in manifest.settings.arms)
    versions = {f"version.{name}": value for name, value in manifest.versions[-1].items()}
    _log(client, parent, shared | versions | {"arms": arms}, summary.headline())
    for name in ARTIFACTS:
        client.log_artifact(parent, str(folder / name))
    client.log_artifacts(parent, str(folder / "profiles"), "profiles")
    # MLflow lists the newest first, so the best arm is logged last.
    for row in summary.scores.to_dict("records")[::-1]:
        name = row.pop("arm")
        child = create(name, {"mlflow.parentRunId": parent})
        arm = manifest.arms[name]
        own = {"sweep": manifest.settings.name, "solver": arm.solver, "about": arm.about}
        own |= {key: str(value)[:LONGEST_PARAMETER] for key, value in arm.agent.items()}
        _log(client, child, shared | own, row | summary.curves(name))
        link(client, traces.get(name, []), child)
        client.set_terminated(child)
    client.set_terminated(parent)
    for run in earlier:
        client.delete_run(run.info.run_id)
    client.set_tag(parent, RESULTS_TAG, results)


def _log(
    client: MlflowClient, run: str, parameters: Mapping[str, object], metrics: Mapping[str, Any]
) -> None:
    """A metric is a number, or a curve as a dict from step to number."""
    now = int(1000 * time.time())
    points = [
        Metric(name, float(value), now, step)
        for name, curve in metrics.items()
        for step, value in (curve.items() if isinstance(curve, dict) else [(0, curve)])
        if math.isfinite(value)
    ]
    client.log_batch(run, points, [Param(key, str(value)) for key, value in parameters.items()])
