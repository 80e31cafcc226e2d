"""Timeouts, SIGTERM and floods of output."""

import json
import os
import signal
import subprocess
import uuid
from pathlib import Path

import pytest

from nextprobe import minimize
from nextprobe.cli.main import main
from tests.cli.forked import started
from tests.endpoint import Turn

HOLDING = "[ -e go ] || { echo >> began; sleep 600; }; echo 1"


def commands(job):
    Path("it.txt").write_text("k = 1.5")
    return {
        "minimize": ["minimize", "--var", "x=1", "--budget", "1", "--json", "--", "sh", job],
        "optimize": [
            *("optimize", "it.txt", "--evaluator", f"sh {job}", "--model", "scripted"),
            *("--budget", "1", "--json"),
        ],
    }


@pytest.mark.parametrize("kind", ["minimize", "optimize", "optimize landlock"])
def test_a_timeout_ends_a_grandchild_in_its_own_session(home, endpoint, kind, monkeypatch, capsys):
    name, _, isolation = kind.partition(" ")
    monkeypatch.setenv("NEXTPROBE_ISOLATION", isolation)
    mark = f"600.{uuid.uuid4().int % 10**9}"
    Path("job.sh").write_text(f"(setsid sleep {mark} &); echo >> began; sleep 600")
    Path("began").touch()
    first, *rest = commands("job.sh")[name]
    assert main([first, "--timeout", "1.5", "--allow-write", "began", *rest])
    assert Path("began").read_text()
    assert subprocess.run(["pgrep", "-f", f"sleep {mark}"]).returncode == 1


@pytest.mark.parametrize("name", ["minimize", "optimize"])
def test_sigterm_is_an_interruption(home, endpoint, name, eventually, capsys):
    endpoint.default = Turn(text="```\nk = 2\n```")
    Path("job.sh").write_text(HOLDING)
    Path("began").touch()
    first, *rest = commands("job.sh")[name]
    rest[rest.index("--budget") + 1] = "4"
    words = [first, "--allow-write", "began", *rest]
    for count in range(1, 4 if name == "minimize" else 2):
        Path("errors").write_text("")
        with started(main, words, streams={2: "errors"}) as process:
            eventually(lambda count=count: len(Path("began").read_text()) == count)
            process.terminate()
        assert process.exitcode == 143 and "Interrupted" in Path("errors").read_text()
    Path("go").touch()
    assert main(words) == 0
    summary = json.loads(capsys.readouterr().out)
    assert summary.get("x", {"x": 1}) == {"x": 1} and summary.get("seed_score", 1) == 1


def terminated_run():
    minimize(lambda x: os.kill(os.getpid(), signal.SIGTERM), [1.0], budget=9, run_dir="run")


def test_sigterm_never_counts_against_a_python_objectives_point(home):
    for _ in range(3):
        with started(terminated_run) as process:
            pass
        assert process.exitcode == -signal.SIGTERM
    result = minimize(lambda x: (x[0] - 1) ** 2, [1.0], budget=9, run_dir="run")
    assert (result.x[0], result.fun) == (1, 0)


def test_a_flood_of_output_is_stored_nowhere(home, capsys):
    # With files limited to 4 MB, a stream that went to one would end the program.
    Path("job.sh").write_text("ulimit -f 8000; yes | head -c 50000000 || exit 1; echo 7")
    assert main(commands("job.sh")["minimize"]) == 0
    assert json.loads(capsys.readouterr().out)["fun"] == 7
    assert os.path.getsize(next(home.rglob("journal.sqlite"))) < 1_000_000  # noqa: PTH202
