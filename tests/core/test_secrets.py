"""Credentials stay out of all that is stored or sent."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import nextprobe
from nextprobe import EngineConfig, GEPAConfig, ReflectionConfig, optimize_anything
from nextprobe.core.secrets import Secrets
from nextprobe.tasks.dispatch.pool import Pool
from nextprobe.tasks.storage import spool
from nextprobe.tasks.storage.attempts import Key

HELD = {
    "DB": "mysql://u:pw-of-the-db@127.0.0.1/x",
    "MAIL_PASS": "hunter2",
    "CI_PAT": "0123-personal-access",
    "DSN": "host=db password=in-a-field",
}
SECRETS = ("pw-of-the-db", "hunter2", "0123-personal-access", "in-a-field")


@pytest.fixture
def held(home, monkeypatch):
    for name, value in HELD.items():
        monkeypatch.setenv(name, value)


def leaks(*texts):
    stored = [path.read_bytes() for path in Path().rglob("*") if path.is_file()]
    everything = b"".join(stored) + str(texts).encode()
    return [secret for secret in SECRETS if secret.encode() in everything]


def test_a_python_evaluators_diagnostics_are_masked(held):
    prompts = []

    def evaluate(candidate):
        nextprobe.log(*HELD.values())
        if candidate == "2":
            raise ConnectionError(HELD["DB"])
        return int(candidate), {"seen": dict(HELD), "elsewhere": "ftp://me:not-in-a-variable@host"}

    def model(prompt):
        prompts.append(prompt)
        return f"```\n{len(prompts)}\n```"

    engine = EngineConfig(max_metric_calls=4, run_dir="run", raise_on_exception=False)
    config = GEPAConfig(engine, ReflectionConfig(reflection_lm=model))
    result = optimize_anything("0", evaluator=evaluate, config=config)
    assert "mysql://***@127.0.0.1/x" in prompts[0] and "not-in-a-variable" not in prompts[0]
    assert leaks(prompts, result.to_dict()) == []


def test_an_objectives_error_is_masked(held):
    def fun(x):
        if x[0] > 1:
            raise OSError(" ".join(HELD.values()))
        return x[0]

    result = nextprobe.minimize(fun, [1.0], budget=4, on_error="skip", run_dir="run")
    errors = list(result.history.to_frame()["error"])
    assert "127.0.0.1" in str(errors) and leaks(errors) == []


def test_what_a_sweeps_worker_prints_is_masked(held, home, planned, user_module):
    solver = "import os\ndef solve(fun, x0, budget):\n print(os.environ); os.system('env'); fun(x0)"
    manifest = planned(
        arms=[{"name": "it", "solver": f"{user_module(solver)}:solve"}], names=["BEALE"]
    )
    manifest.save(home)
    key, pool = Key(manifest.trials()[0], 1), Pool(home)
    with pool.running(1):
        pool.run(key, spool.begin(home / "spools", key, 9), 60)
    assert "MAIL_PASS=***" in (home / "workers.log").read_text()
    assert leaks() == []


@pytest.mark.parametrize(
    ("name", "value"),
    [("SORT_KEY", "timestamp"), ("MAX_TOKEN", "4096"), ("BYPASS", "everything"), ("PWD", "/usr")],
)
def test_ordinary_settings_are_left_alone(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    assert Secrets().redact(f"with {value} set") == f"with {value} set"


@given(st.text("ab%!$:/+=", min_size=1, max_size=20), st.sampled_from(["https", "redis", "a+b"]))
def test_any_urls_password_is_masked(password, scheme):
    assert "Z" not in Secrets().redact(f"at {scheme}://user:Z{password}Z@example.org/x")


def test_a_changed_variable_is_masked_at_once(monkeypatch):
    secrets = Secrets()
    for value in ("first-9f8e7d6c", "second-1a2b3c4d"):
        monkeypatch.setenv("SOME_API_KEY", value)
        assert secrets.mask(f"use {value}") == "use ***"
