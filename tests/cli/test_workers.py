"""Programs side by side, each in a private version of the job's folder."""

import json
from pathlib import Path

import pytest

from nextprobe.cli.main import main
from nextprobe.core.workspace import copy, pool

# It fails unless the folder is as the user left it, and it reads back what it wrote itself.
SIMULATE = """
[ "$(cat input.dat deck/mesh ../beside)" = "oldoldold" -a ! -e new.dat -a -e spare ] || exit 1
for file in input.dat deck/mesh new.dat; do printf %s "$1" > $file; done
rm spare; sleep 0.1
[ "$(cat input.dat deck/mesh new.dat)" = "$1$1$1" ] || exit 1
echo plot > "deck/plot$1.png"; echo "$1" >> calls; echo "$1"
"""


@pytest.fixture(autouse=True)
def job(home, monkeypatch):
    (home / "job/deck").mkdir(parents=True)
    monkeypatch.chdir("job")
    for name in ("input.dat", "deck/mesh", "../beside", "spare"):
        Path(name).write_text("old")
    Path("calls").touch()
    Path("simulate.sh").write_text(SIMULATE)


@pytest.fixture(params=["overlay", "copy"])
def each_kind(request, monkeypatch):
    if request.param == "copy":
        monkeypatch.setattr(pool, "_works", lambda *_: False)


def minimize(*flags, budget=9):
    flags = "--var", "x=1:0:9", "--budget", str(budget), "--workers", "3", "--json", *flags
    return main(["minimize", *flags, "--", "sh", "simulate.sh"])


def test_no_copy_reads_anothers_files_and_what_they_write_is_kept(capsys, each_kind):
    assert minimize("--run-dir", "run", "--allow-write", "calls") == 0
    summary, calls = json.loads(capsys.readouterr().out), Path("calls").read_text().split()
    assert (summary["spent"], summary["failed"], len(calls)) == (9, 0, 9)
    assert Path("input.dat").read_text() == Path("deck/mesh").read_text() == "old"
    assert Path("spare").exists() and not Path("new.dat").exists()
    assert {path.name for path in Path("run/files/deck").glob("*.png")} == {
        f"plot{x}.png" for x in calls
    }


def test_a_files_numbers_are_tuned_side_by_side(capsys, each_kind):
    Path("gain.txt").write_text("gain = 1.5\n")
    Path("score.sh").write_text('sh simulate.sh $(cut -d" " -f3 $1) || echo 1e99')
    flags = "--evaluator", "sh score.sh", "--workers", "3", "--budget", "6", "--json"
    assert main(["optimize", "gain.txt", *flags]) == 0
    assert 1.5 < json.loads(capsys.readouterr().out)["best_score"] < 1e99


def test_a_folder_that_is_too_large_to_copy_is_refused_with_the_remedy(capsys, monkeypatch):
    monkeypatch.setattr(pool, "_works", lambda *_: False)
    monkeypatch.setattr(copy, "LARGEST", 100_000)
    Path("weights").write_bytes(bytes(200_000))
    assert minimize() == 2
    assert "--allow-write" in capsys.readouterr().err
    assert minimize("--allow-write", "weights", budget=2) == 0
