"""nextprobe mcp"""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from nextprobe.core.errors import InputError

FOR_NUMBERS = ("var", "description", "target", "history", "value_column")
FOR_TEXT = (
    *("evaluator", "dataset", "valset", "test_set", "objective", "background", "seedless"),
    *("pass_env", "max_cost", "max_time", "backend", "tune_constants", "evaluator_id", "out"),
    *("domain", "option", "domain_model", "domain_prices"),
    *("allow_read", "allow_network", "allow_gpu"),
)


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
    evaluator: str | None = None,
    domain: str | None = None,
    option: list[str] | None = None,
    domain_model: str | None = None,
    domain_prices: str | None = None,
    dataset: Path | None = None,
    valset: Path | None = None,
    test_set: Path | None = None,
    objective: str | None = None,
    background: str | None = None,
    seedless: bool | None = None,
    pass_env: list[str] | None = None,
    allow_read: list[Path] | None = None,
    allow_write: list[Path] | None = None,
    allow_network: bool | None = None,
    allow_gpu: bool | None = None,
    max_cost: float | None = None,
    max_time: float | None = None,
    backend: str | None = None,
    tune_constants: bool | None = None,
    evaluator_id: str | None = None,
    out: Path | None = None,
) -> None:
    """Serve one run's tools to an MCP client on standard input and output. Run it again to resume.

    Examples: `nextprobe mcp job.toml` and `nextprobe mcp wing:drag --var length=2 --var angle=30`

    With --evaluator or --domain the client improves a text, as in `nextprobe optimize`:
    `nextprobe mcp sort.py --evaluator "python score.py {candidate}"`

    Parameters
    ----------
    words
        A TOML job file; a Python function, as module:function; or, after `--`, a command. With
        --evaluator, the file to improve. With --domain, a seed in place of the domain's, if any.
    var
        A variable, as NAME=START, NAME=LOW:HIGH or NAME=START:LOW:HIGH. Repeat it for each.
    budget
        The most evaluations. By default, 50 for each variable, or as in `nextprobe optimize`.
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
        A table (CSV, workbook or Parquet) of earlier results, with a column for each variable.
    value_column
        The column of that file that holds the results.
    run_dir
        The folder of the journal. By default, one under .nextprobe/runs.
    evaluator
        For a text: the command that scores it, or module:function.
    domain
        For a text: a ready task, with its own seed, evaluator, examples and budget.
    option
        For a domain: a setting, as KEY=VALUE with a TOML value or bare text. Repeat it for each.
    domain_model
        For a domain that has a fixed solver or judge: that model. See OPENAI_API_KEY.
    domain_prices
        That model's prices for a million tokens, as INPUT,OUTPUT or INPUT,OUTPUT,CACHED.
    dataset
        For a text: examples, in JSON, YAML, a table or lines of text.
    valset
        For a text: examples that choose the winner, and that the client never sees.
    test_set
        For a text: examples on which the seed and the winner are scored at the end.
    objective
        For a text: what it should achieve.
    background
        For a text: what else the client should know.
    seedless
        For a text: the client writes the first version, and the file need not exist.
    pass_env
        For a text: an environment variable that the confined evaluator may see. Repeat it for each.
    allow_read
        For a text: a file or folder that the evaluator may read too. Repeat it for each.
    allow_write
        A file or folder in which what the command writes lasts, and is shared. Repeat it for each.
    allow_network
        For a text: the evaluator may use the network.
    allow_gpu
        For a text: the evaluator may use NVIDIA's GPUs.
    max_cost
        For a text: the most that the evaluations may cost.
    max_time
        For a text: seconds after which the run ends.
    backend
        For a text: pareto, islands or best_of_n.
    tune_constants
        For a text: the numbers in the client's new text are tuned before it is judged.
    evaluator_id
        For a text: a name for the evaluator, under which a run resumes after it is edited.
    out
        For a text: the winner's file. By default, NAME.best.EXT beside the file.
    """
    flags = {k: v for k, v in locals().items() if k != "words" and v is not None}
    is_text = evaluator is not None or domain is not None
    foreign, remedy = (FOR_NUMBERS, "cannot go with") if is_text else (FOR_TEXT, "needs")
    for name in (name for name in foreign if name in flags):
        raise InputError(
            f"--{name.replace('_', '-')} {remedy} --evaluator or --domain, which serve a text."
        )
    if not is_text:
        from nextprobe.jobs.job import read_job
        from nextprobe.jobs.serving import serve_job

        serve_job(*read_job(list(words), flags.pop("var", []), flags))
    elif domain is not None and len(words) > 1:
        raise InputError("With --domain, give at most one file, which replaces the seed.")
    elif domain is None and len(words) != 1:
        raise InputError('Give one file, and the command in quotes: FILE --evaluator "COMMAND"')
    else:
        from nextprobe.jobs.text_job import read_text_job
        from nextprobe.jobs.text_serving import serve_text_job

        serve_text_job(read_text_job(flags | {"file": words[0] if words else None}))
