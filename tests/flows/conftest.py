import os
import subprocess
import sysconfig
from pathlib import Path

import pytest


@pytest.fixture
def nextprobe(home):
    """Start the installed command in the test's folder."""
    started = []

    def start(*arguments, **environment):
        command = [Path(sysconfig.get_path("scripts")) / "nextprobe", *arguments]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        environment = {**os.environ, "TMPDIR": str(home), **environment}
        started.append(subprocess.Popen(command, text=True, env=environment, **pipes))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()
