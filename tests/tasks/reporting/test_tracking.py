import pytest
from mlflow import MlflowClient

from nextprobe.tasks.reporting import tracking


def test_a_sweep_is_one_parent_and_a_child_an_arm_however_often_it_is_logged(
    planned, run_here, home, monkeypatch, reported, undrawn
):
    monkeypatch.setenv("NEXTPROBE_HOME", str(home / "odd ?#%41 name"))
    manifest = planned(arms=["bds", "powell", "newuoa"])
    folder = run_here(manifest).folder

    def log(manifest):
        summary, _, outcome = reported(manifest, folder)
        tracking.log_sweep(manifest, outcome, folder)
        experiment = client.get_experiment_by_name("nextprobe").experiment_id
        return summary, {run.info.run_name: run for run in client.search_runs([experiment])}

    client = MlflowClient(tracking.tracking_uri())
    summary, runs = log(manifest)
    parent = runs["test"].info
    artifacts = {file.path for file in client.list_artifacts(parent.run_id)}
    assert {"report.html", "profiles", "scores.parquet"} <= artifacts
    assert [path.name for path in home.glob("*/mlflow.db")] == ["mlflow.db"]
    for row in summary.scores.itertuples():
        run = runs[row.arm]
        assert run.data.tags["mlflow.parentRunId"] == parent.run_id
        assert (run.info.status, run.data.params["solver"]) == ("FINISHED", row.arm)
        logged = [run.data.metrics[name] for name in ("score", "low", "high")]
        assert logged == pytest.approx([row.score, row.low, row.high], abs=1e-15)
        curve = client.get_metric_history(run.info.run_id, "digits_gained")
        assert {m.step: m.value for m in curve} == summary.curves(row.arm)["digits_gained"]

    assert log(manifest)[1]["test"].info.run_id == parent.run_id
    fewer = planned(arms=["bds", "powell"]).model_copy(update={"id": manifest.id})
    assert set(log(fewer)[1]) == {"test", "bds", "powell"}
