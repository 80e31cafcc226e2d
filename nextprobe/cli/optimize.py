"""nextprobe optimize"""

import json
from pathlib import Path
from typing import Any

from nextprobe.cli.show import AsJson


def optimize(
    file: Path | None = None,
    /,
    *,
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
    model: str | None = None,
    reasoning: str | None = None,
    prices: str | None = None,
    budget: int | None = None,
    max_cost: float | None = None,
    max_time: float | None = None,
    timeout: float | None = None,
    workers: int | None = None,
    backend: str | None = None,
    tune_constants: bool | None = None,
    noisy: bool | None = None,
    seed: int | None = None,
    pass_env: list[str] | None = None,
    allow_read: list[Path] | None = None,
    allow_write: list[Path] | None = None,
    allow_network: bool | None = None,
    allow_gpu: bool | None = None,
    evaluator_id: str | None = None,
    run_dir: Path | None = None,
    out: Path | None = None,
    as_json: AsJson = False,
) -> int:
    """Improve a file that a command scores. Run it again to resume.

    Example: `nextprobe optimize sort.py --evaluator "python score.py {candidate}" --model gpt-5.1`

    Without a model, its numbers are tuned: `nextprobe optimize pid.yaml --evaluator ./simulate`

    Or a ready task: `nextprobe optimize --domain circle_packing --option n=26 --model gpt-5.1`

    Parameters
    ----------
    file
        The text to improve, in any language. It is never overwritten. With --domain it is optional,
        and replaces the domain's seed.
    evaluator
        A command whose last line is the score, where higher is better: a number, or a JSON object
        with "score". {candidate} and {example} stand for files, and are appended if absent. Or a
        Python function, as module:function. With a model it runs confined.
    domain
        A ready task, with its own seed, evaluator, examples and budget, such as circle_packing.
    option
        A setting of the domain, as KEY=VALUE with a TOML value or bare text. Repeat it for each.
    domain_model
        The fixed solver or judge of a domain that has one. By default, the same as --model.
    domain_prices
        That model's prices, written as --prices are.
    dataset
        Examples, in JSON, YAML, a table or lines of text. Alone, each is a task with a winner.
    valset
        Examples that choose the winner, and that the model never sees.
    test_set
        Examples on which the seed and the winner are scored at the end.
    objective
        What the text should achieve.
    background
        What else the model should know.
    seedless
        The model writes the first version from the objective, and the file need not exist.
    model
        The language model. See OPENAI_BASE_URL and OPENAI_API_KEY.
    reasoning
        The model's reasoning effort, such as none, low or high.
    prices
        Of a million tokens, as INPUT,OUTPUT or INPUT,OUTPUT,CACHED.
    budget
        The most evaluations. By default 100, and 10 more for each example that chooses the winner
        and 2 for each of the test set; or the domain's own.
    max_cost
        The most that the model and the evaluations may cost. It needs --prices.
    max_time
        Seconds after which the run ends.
    timeout
        Seconds after which one evaluation is ended and counts as failed.
    workers
        How many evaluations and proposals run at once.
    backend
        pareto, islands or best_of_n; or constants, which is the default without a model.
    tune_constants
        The numbers in a model's new text are tuned before it is judged.
    noisy
        Two evaluations of one text may differ, so winners are measured again.
    seed
        For the search's random choices.
    pass_env
        An environment variable that the confined evaluator may see. Repeat it for each.
    allow_read
        A file or folder that it may read, beyond the project and the toolchain. Repeat it for each.
    allow_write
        A file or folder in which what it writes lasts, and is shared. Repeat it for each.
    allow_network
        It may use the network.
    allow_gpu
        It may use NVIDIA's GPUs.
    evaluator_id
        A name for the evaluator, under which a run resumes after it is edited.
    run_dir
        The folder of the journal. By default, one under .nextprobe/runs.
    out
        The winner's file. By default, NAME.best.EXT beside the file; a domain's is in the current
        folder.
    as_json
        Print the result as JSON.
    """
    flags = {k: v for k, v in locals().items() if k != "as_json"}
    from nextprobe.jobs.text_job import read_text_job
    from nextprobe.jobs.text_run import run_text_job

    summary = run_text_job(read_text_job(flags))
    print(json.dumps(summary, indent=2) if as_json else "\n".join(_lines(summary)))
    return int(not summary["success"])


def _lines(summary: dict[str, Any]) -> list[str]:
    lines = [f"Score: {_score(summary['seed_score'])} -> {_score(summary['best_score'])}"]
    if scores := [task["score"] for task in summary["tasks"]]:
        mean = None if None in scores else sum(scores) / len(scores)
        lines.append(f"Mean of each task's best: {_score(mean)}")
    if test := summary["test"]:
        line = f"Test set: {_score(test['seed'])} -> {_score(test['best'])}"
        if test["low"] is not None:
            line += f", a gain of {test['gain']:.4g}"
            line += f" (95% interval {test['low']:.4g} to {test['high']:.4g})"
        lines.append(line)
    spent = f"Evaluations: {summary['spent']} of {summary['budget']}"
    cost = f", cost {summary['cost']:.4g}" if summary["cost"] else ""
    lines += [summary["message"], f"{spent}, model calls: {summary['model_calls']}{cost}"]
    if summary["backend"] == "constants":
        lines.append("Only numbers were tuned. With --model, the rest of the text can change too.")
    if summary["domain"] or summary["backend"] != "constants":
        lines.append(f"Isolation: {summary['isolation'] or 'not needed, since no code is run'}")
    if summary["best_file"]:
        lines.append(f"Best: {summary['best_file']}" + " (the seed)" * summary["is_seed"])
    if summary["tasks"]:
        lines.append(f"Best for each task: {Path(summary['tasks'][0]['file']).parent}")
    return [*lines, f"Run: {summary['run_dir']}"]


def _score(score: float | None) -> str:
    return "failed" if score is None else f"{score:.6g}"
