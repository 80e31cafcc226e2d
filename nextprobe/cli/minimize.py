"""nextprobe minimize"""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from nextprobe.cli.show import AsJson, print_summary


def minimize(
    *words: Annotated[str, Parameter(name="FILE_OR_COMMAND")],
    var: list[str] | None = None,
    budget: int | None = None,
    timeout: float | None = None,
    workers: int | None = None,
    allow_write: list[Path] | None = None,
    target: float | None = None,
    max_time: float | None = None,
    noisy: bool | None = None,
    controller: str | None = None,
    model: str | None = None,
    reasoning: str | None = None,
    description: str | None = None,
    max_calls: int | None = None,
    seed: int | None = None,
    history: Path | None = None,
    value_column: str | None = None,
    run_dir: Path | None = None,
    as_json: AsJson = False,
) -> int:
    """Minimize the number that a program prints on its last line. Run it again to resume.

    Examples: `nextprobe minimize job.toml` and
    `nextprobe minimize --var length=2:0.5:5 --var angle=30 -- ./simulate {length} {angle}`

    Parameters
    ----------
    words
        A TOML job file; a Python function, as module:function; or, after `--`, a command, in
        which {NAME} stands for a variable.
    var
        A variable, as NAME=START, NAME=LOW:HIGH or NAME=START:LOW:HIGH. Repeat it for each.
    budget
        The most runs of the program. By default, 50 for each variable.
    timeout
        Seconds after which one run of the program is ended and counts as failed.
    workers
        How many copies of the program run at once, each in a private version of the folder.
    allow_write
        A file or folder that those copies share, and where their writing lasts. Repeat it for each.
    target
        Stop at this value or below.
    max_time
        Start no more runs of the program after this many seconds.
    noisy
        Two runs at one point may differ. By default this is found out.
    controller
        autopilot, agent, or one method's name.
    model
        Let this language model choose the tools. See OPENAI_BASE_URL and OPENAI_API_KEY.
    reasoning
        The model's reasoning effort, such as none, low or high.
    description
        What the model should know of your problem. Without it, it sees only numbers.
    max_calls
        The most calls of the model. After them the autopilot goes on.
    seed
        For the search's random choices.
    history
        A table (CSV, workbook or Parquet) of earlier results, with a column for each variable.
    value_column
        The column of that file that holds the results.
    run_dir
        The folder of the journal. By default, one under .nextprobe/runs.
    as_json
        Print the result as JSON.
    """
    flags = {k: v for k, v in locals().items() if k not in ("words", "var", "as_json")}
    from nextprobe.jobs.job import read_job
    from nextprobe.jobs.program_run import run_job
    from nextprobe.jobs.viewing.run_view import view_run

    folder = run_job(*read_job(list(words), var or [], flags))
    summary = view_run(folder).summary
    print_summary(summary | {"run_dir": str(folder)}, as_json)
    return int(summary["fun"] is None)
