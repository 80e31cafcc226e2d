"""A text job's run, with an MCP client on standard input and output as its proposer."""

import sys
from contextlib import ExitStack, redirect_stdout

from nextprobe.core.errors import InputError
from nextprobe.jobs.text_job import TextJob
from nextprobe.jobs.text_run import open_text_job
from nextprobe.solvers.text.backends import CONSTANTS
from nextprobe.solvers.text.checks import checked
from nextprobe.solvers.text.config import GEPAConfig
from nextprobe.solvers.text.planning import make_backend
from nextprobe.solvers.text.proposal.dialogue import Dialogue
from nextprobe.solvers.text.proposal.server import TextServer
from nextprobe.solvers.text.run import TextRun


def serve_text_job(job: TextJob) -> None:
    """Serve until the client leaves."""
    if (job := job.with_backend(has_proposer=True)).backend == CONSTANTS:
        raise InputError("--backend constants has no proposer to serve; run `nextprobe optimize`.")
    with ExitStack() as stack:
        # Standard output carries the protocol, so what the user's code prints goes elsewhere.
        with redirect_stdout(sys.stderr):
            sitting = stack.enter_context(open_text_job(job))
        sitting.engine.display_progress_bar = False
        config, subject = checked(GEPAConfig(sitting.engine)), sitting.subject
        backend = make_backend(config.engine)
        run = TextRun(subject.task, subject.evaluator, subject.batch_evaluator, config, stack)
        run.open()
        print(f"Run: {sitting.run_dir}", file=sys.stderr)
        sitting.announce()
        dialogue = Dialogue(run, backend, sitting.conclude)
        server = TextServer(dialogue, run, subject.name.name)
        try:
            server.serve_stdio()
        finally:
            sitting.rescue(dialogue.so_far())
        if server.fault:
            raise server.fault
