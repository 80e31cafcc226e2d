"""A job's run, with an MCP client on standard input and output as its controller."""

import sys
from contextlib import ExitStack, redirect_stdout
from pathlib import Path

from nextprobe.jobs.job import Job
from nextprobe.jobs.program_run import open_job
from nextprobe.solvers.agent.harness.server import ToolServer
from nextprobe.solvers.agent.settings import Agent
from nextprobe.solvers.agent.toolbox import Toolbox


def serve_job(job: Job, folder: Path) -> None:
    """Serve until the client leaves."""
    box = Toolbox(job.agent.to_agent() if job.agent else Agent())
    with ExitStack() as stack:
        # Standard output carries the protocol, so what the user's code prints goes elsewhere.
        with redirect_stdout(sys.stderr):
            run, rounds, _ = stack.enter_context(open_job(job, folder, box))
        ToolServer(box, run, rounds, briefed=False).serve_stdio()
