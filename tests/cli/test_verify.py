import json

import pytest

from nextprobe.cli.main import main


@pytest.fixture
def store(planned, run_here):
    arm = {"name": "[red]:smile:", "solver": "bds"}
    return run_here(planned(arms=[arm], names=["ROSENBR"], budget_factor=4))


def test_a_sound_sweep_shows_its_accounting(store, capsys):
    assert main(["verify", str(store.folder), "--replay", "3"]) == 0
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert {"planned trials 1", "values replayed 3", "ok clean values replay"} <= set(lines)
    assert lines[-1] == "The sweep is sound."


def test_a_fault_sets_the_status_and_keeps_the_users_words(store, capsys):
    store.files()[0].unlink()
    assert main(["verify", str(store.folder)]) == 1
    shown = capsys.readouterr().out
    assert "FAILED" in shown
    assert "'[red]:smile:' on 'ROSENBR'" in shown


def test_json_from_an_address(store, home, capsys):
    assert main(["verify", store.folder.as_uri(), "--replay", "all", "--json"]) == 0
    audit = json.loads(capsys.readouterr().out)
    assert (audit["sound"], audit["faults"]) == (True, [])
    assert audit["accounting"]["values replayed"] == 8


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["."], "no sweep"),
        (["absent"], "no sweep"),
        ([".", "--replay", "some"], "a count of 0 or more, or 'all'"),
        ([".", "--replay=-1"], "a count of 0 or more, or 'all'"),
    ],
)
def test_bad_input_is_one_line_and_leaves_nothing_behind(home, capsys, arguments, words):
    assert main(["verify", *arguments]) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert words in line
    assert not list(home.iterdir())
