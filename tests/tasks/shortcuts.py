"""Fixtures that spare a test the seconds of something that other tests check."""

import functools
import shutil

import pytest


@functools.cache
def _empty_database(top):
    from mlflow import MlflowClient

    path = top / "mlflow.db"
    MlflowClient(f"sqlite:///{path}").search_experiments()
    return path


@pytest.fixture
def migrated(home, tmp_path_factory):
    """The state folder has MLflow's database already."""
    (home / ".nextprobe").mkdir()
    shutil.copy(_empty_database(tmp_path_factory.getbasetemp()), home / ".nextprobe")


@pytest.fixture
def undrawn(monkeypatch):
    """A report's pictures are empty, and it has no profiles."""
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)
    monkeypatch.setattr("nextprobe.profiles.plots.profiles", lambda *_: {})
