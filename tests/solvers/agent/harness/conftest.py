import os
import socket
import sys
from pathlib import Path

import pytest

from tests.endpoint import KEY
from tests.solvers.agent.harness.streams import Streams


@pytest.fixture
def streams(monkeypatch):
    """A scripted model for both harnesses, at which the environment points, with a made-up key."""
    with Streams() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
        monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
        yield server


@pytest.fixture
def stand_ins(tmp_path, monkeypatch):
    """Installs the stand-ins as npm would install the programs, and gives their folder."""
    folder = tmp_path / "harnesses/node_modules/.bin"
    folder.mkdir(parents=True)
    source = Path(__file__).with_name("stand_in.py").read_text()
    for command in ("codex", "claude"):
        (folder / command).write_text(f"#!{sys.executable} -S\n{source}")
        (folder / command).chmod(0o755)
    monkeypatch.setenv("NEXTPROBE_HARNESSES", str(tmp_path / "harnesses"))
    return folder


@pytest.fixture(params=["codex", "claude_code"])
def harness(request, stand_ins, monkeypatch):
    """A harness's name. Its program is the stand-in, unless test_real_programs runs the test."""
    if copies := os.environ.get("NEXTPROBE_TEST_REAL"):
        assert [name for _, name in socket.if_nameindex()] == ["lo"], "the network is not cut off"
        monkeypatch.setenv("NEXTPROBE_HARNESSES", copies)
    return request.param
