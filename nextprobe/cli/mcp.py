"""nextprobe mcp"""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter


def mcp(
    *words: Annotated[str, Parameter(name="FILE_OR_COMMAND")],
    var: list[str] | None = None,
    budget: int | None = None,
    description: str | None = None,
    timeout: float | None = None,
    workers: int | None = None,
    target: float | None = None,
    noisy: bool | None = None,
    seed: int | None = None,
    history: Path | None = None,
    value_column: str | None = None,
    run_dir: Path | None = None,
) -> None:
    """Serve one run's tools to an MCP client on standard input and output. Run it again to resume.

    Examples: `nextprobe mcp job.toml` and `nextprobe mcp wing:drag --var length=2 --var angle=30`

    Parameters
    ----------
    words
        A TOML job file; a Python function, as module:function; or, after `--`, a command.
    var
        A variable, as NAME=START, NAME=LOW:HIGH or NAME=START:LOW:HIGH. Repeat it for each.
    budget
        The most evaluations. By default, 50 for each variable.
    description
        What the model should know of the problem. Without it, it sees only numbers.
    timeout
        Seconds after which one run of a program is ended and counts as failed.
    workers
        How many evaluations run at once.
    target
        Stop at this value or below.
    noisy
        Two evaluations of one point may differ. By default this is found out.
    seed
        For the search's random choices.
    history
        A CSV or Parquet file of earlier results, with a column for each variable.
    value_column
        The column of that file that holds the results.
    run_dir
        The folder of the journal. By default, one under .nextprobe/runs.
    """
    flags = {k: v for k, v in locals().items() if k not in ("words", "var")}
    from nextprobe.tasks.job import read_job
    from nextprobe.tasks.serving import serve_job

    serve_job(*read_job(list(words), var or [], flags))
