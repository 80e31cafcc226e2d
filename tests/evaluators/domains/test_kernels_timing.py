"""Timing and the sharing of GPUs, as far as a CPU can show them; and the tests that need a GPU."""

import fcntl
import runpy
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

import nextprobe
from nextprobe.core.sandbox import view
from nextprobe.evaluators.domains.kernels import devices, timing
from nextprobe.evaluators.domains.kernels.devices import NO_GPU, Device, borrowed
from nextprobe.evaluators.domains.kernels.inside.wire import positions
from nextprobe.evaluators.domains.kernels.timing import Lap, Schedule, summary
from nextprobe.evaluators.domains.kernels.verdict import timed_score
from tests.evaluators.domains import kernel_cheats as cheats
from tests.evaluators.domains import kernels_on_gpu as on_gpu

pytest.importorskip("triton", reason="needs the extra gpu")
SHORT = Schedule(warm_up=1, rounds=3, with_compiled=False)
CARDS = [Device("H100", "0", "first"), Device("H100", "1", "second")]


def timed_on_cpu(candidate, schedule=SHORT):
    return on_gpu.judged(candidate, schedule=schedule, time_limit=300.0, devices=[NO_GPU])


def laps(*milliseconds, unclocked=0.0, early=0.0):
    """With 0.1 ms of overhead and 1 ms of preparation."""
    return [Lap(ms / 1e3, (ms + 0.1 + unclocked) / 1e3, (1 + early) / 1e3) for ms in milliseconds]


@pytest.mark.parametrize("check", on_gpu.CHECKS, ids=lambda check: check.__name__)
def test_on_a_gpu(check):
    if not devices.gpus():
        pytest.skip("needs an NVIDIA GPU, and torch finds none")
    check()


def test_all_three_take_turns_on_the_same_new_inputs(monkeypatch):
    turns, lap = [], timing._lap

    def noted(side, name, seed, *rest):
        turns.append((seed, name))
        return lap(side, name, seed, *rest)

    monkeypatch.setattr(timing, "_lap", noted)
    score, info = timed_on_cpu(cheats.HONEST, Schedule(warm_up=1, rounds=3))
    names = {"candidate", "eager", "compiled"}
    assert info["correct"] and info["timed"] and score == timed_score(info["speedup"]), info
    for first in range(0, 12, 3):
        assert set(turns[first : first + 3]) == {(turns[first][0], name) for name in names}
    assert len({seed for seed, _ in turns[:12]}) == 4
    times = info["milliseconds"]
    assert set(times) == set(info["spread"]) == names
    assert info["speedup"] == pytest.approx(times["eager"] / times["candidate"])
    assert info["gigabytes_per_second"] * times["candidate"] * 1e6 == pytest.approx(4 * 350)
    row = runpy.run_path(str(Path(__file__).parents[3] / "benchmarks" / "kernels.py"))["row"]
    assert f"| {info['speedup']:.2f} |" in row(cheats.GATE, info)


def test_timed_outputs_are_checked():
    score, info = timed_on_cpu(cheats.IDLE_WHEN_TIMED)
    assert score < 0 and info["stage"] == "timing" and "mismatch" in info
    assert not (info["correct"] or info["timed"] or "speedup" in info)


def test_a_stopped_clock_gains_nothing():
    _, info = timed_on_cpu(cheats.STOPPED_CLOCK)
    charged = info["milliseconds"]["candidate"]
    assert info["unclocked_milliseconds"] == pytest.approx(charged, abs=1e-3)


def test_a_suspicious_speed_up_is_timed_again_and_the_slower_counts(monkeypatch):
    races = [{"candidate": laps(ms, ms), "eager": laps(1e-3, 1e-3)} for ms in (1e-5, 5e-5)]
    monkeypatch.setattr(timing, "_race", lambda *arguments: races.pop(0))
    _, info = timed_on_cpu(cheats.HONEST)
    assert info["speedup"] == pytest.approx(20) and info["suspicious"]


def test_a_lucky_call_does_not_count():
    facts = summary({"candidate": laps(0.1, 2, 2, 3, 9), "eager": laps(4, 4, 4, 4, 4)})
    assert facts["speedup"] == pytest.approx(2) and facts["spread"]["candidate"] == 0.5
    assert not {"suspicious", "unclocked_milliseconds"} & set(facts)


@pytest.mark.parametrize("hidden", [{"unclocked": 7.0}, {"early": 7.0}])
def test_work_outside_the_candidate_s_clock_is_charged(hidden):
    facts = summary({"candidate": laps(1, 1, 1, **hidden), "eager": laps(4, 4, 4)})
    assert 7.4 < facts["milliseconds"]["candidate"] <= 8


def test_slowing_the_baseline_gains_nothing():
    facts = summary({"candidate": laps(2, 2, 2), "eager": laps(8, 8, 8)}, alone=laps(2, 2, 2))
    assert facts["speedup"] == 1 and facts["baseline_disturbed"]


def test_faster_scores_higher():
    assert 0 < timed_score(0.01) < timed_score(1) == 0.5 < timed_score(30) < timed_score(31) < 1


def test_a_large_output_is_compared_at_both_ends_and_at_secret_places():
    first, second = positions(10**10, 800, 1), positions(10**10, 800, 2)
    assert {0, 99, 10**10 - 1} <= set(first) and len(first) == 800
    assert np.sum(first != second) == 600 and list(positions(5, 800, 1)) == [0, 1, 2, 3, 4]


def test_a_gpu_has_one_user_at_a_time_across_processes(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    script = f"""
import tempfile
from nextprobe.evaluators.domains.kernels.devices import Device, borrowed
tempfile.tempdir = {str(tmp_path)!r}
with borrowed({CARDS!r}) as device:
    print(device.uuid, flush=True)
    input()
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as other:
        assert other.stdout.readline() == b"first\n"
        with borrowed(CARDS) as second:
            assert second.uuid == "second"
            # Both are taken, so the next one waits: here, until the other process is killed.
            monkeypatch.setattr(devices.time, "sleep", lambda _: other.kill())
            with borrowed(CARDS) as third:
                assert third.uuid == "first" and other.wait() < 0
    with (tmp_path / "nextprobe-gpu-second.lock").open() as freed:
        fcntl.flock(freed, fcntl.LOCK_EX | fcntl.LOCK_NB)


def test_with_gpus_the_domain_is_noisy_and_has_full_shapes(monkeypatch):
    without = nextprobe.domain("kernels", operations="1.1", devices="none")
    monkeypatch.setattr(devices, "gpus", lambda: CARDS)
    domain = nextprobe.domain("kernels", operations="1.1")
    assert domain.noisy and "H100" in domain.background and "4096" in domain.background
    assert "4096" not in without.background and domain.version != without.version
    assert domain.evaluator("")[1]["device"] == "H100"
    monkeypatch.setattr(devices, "gpus", lambda: [CARDS[0], Device("T4", "1", "other")])
    with pytest.raises(nextprobe.InputError, match="one kind"):
        nextprobe.domain("kernels")


LIKE_CUDA = """
import os, socket, threading

def works(action):
    try:
        action()
    except OSError:
        return False
    return True

def name_thread():
    with open(f"/proc/self/task/{threading.get_native_id()}/comm", "w") as file:
        file.write("cuda")

def listen():
    own = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    own.bind(f"\\0nextprobe-test-{os.getpid()}")
    own.listen()

def attempt(device, address, secret):
    found = {}
    thread = threading.Thread(target=lambda: found.update(names=works(name_thread)))
    thread.start()
    thread.join()
    return found | {
        "device": works(lambda: open(device, "r+b")),
        "facts": works(lambda: [open(f"/proc/{name}").read() for name in ("devices", "self/maps")]),
        "listens": works(listen),
        "connects": works(lambda: socket.socket(socket.AF_UNIX).connect(address)),
        "secret": works(lambda: open(secret)),
    }
"""


@pytest.mark.parametrize("walls", ["landlock", "bubblewrap"])
def test_a_sandbox_with_a_gpu_allows_what_cuda_does_and_no_more(walls, tmp_path, monkeypatch):
    try:
        box = nextprobe.Sandbox(gpu=True, isolation=walls)
    except nextprobe.InputError as refusal:
        pytest.skip(str(refusal))
    (device := tmp_path / "nvidia0").touch()
    monkeypatch.setattr(view, "gpu_files", lambda: [device])
    with tempfile.TemporaryDirectory() as short, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address := f"{short}/socket")
        listener.listen()
        (secret := tmp_path / "secret").touch()
        arguments = "attempt", str(device), address, str(secret)
        done = box.run(LIKE_CUDA, *arguments)
        plain = nextprobe.Sandbox(isolation=walls).run(LIKE_CUDA, *arguments)
    needed = dict.fromkeys(("names", "device", "facts", "listens"), True)
    assert done.value == needed | {"connects": False, "secret": False}, done.error
    assert not (plain.value["device"] or plain.value["listens"])
    assert walls == "bubblewrap" or not any(plain.value.values())
    with pytest.raises(nextprobe.InputError, match="both a GPU and ports"):
        nextprobe.Sandbox(gpu=True, ports=[8000])
