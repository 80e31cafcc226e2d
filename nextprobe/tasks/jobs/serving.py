"""A job's run, with an MCP client on standard input and output as its controller."""

import sys
from contextlib import ExitStack, redirect_stdout
from pathlib import Path

from nextprobe.solvers.numeric.agent.settings import Agent
from nextprobe.solvers.numeric.agent.toolbox import Toolbox
from nextprobe.solvers.numeric.harness.server import ToolServer
from nextprobe.tasks.jobs.job import Job
from nextprobe.tasks.jobs.program_run import open_job


def serve_job(job: Job, folder: Path) -> None:
    """Serve until the client leaves."""
    box = Toolbox(job.agent.to_agent() if job.agent else Agent())
    with ExitStack() as stack:
        # Standard output carries the protocol, so what the user's code prints goes elsewhere.
        with redirect_stdout(sys.stderr):
            run, rounds, _ = stack.enter_context(open_job(job, folder, box))
        ToolServer(box, run, rounds, briefed=False).serve_stdio()
