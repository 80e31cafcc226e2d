"""nextprobe show"""

import json
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from nextprobe.core.errors import InputError

AsJson = Annotated[bool, Parameter(name="--json")]


def show(
    run: Path,
    /,
    *,
    problem: str | None = None,
    arm: str | None = None,
    repetition: int | None = None,
    csv: Path | None = None,
    as_json: AsJson = False,
) -> None:
    """Sum up a run, even while it goes on, or one trial of a sweep, and write its page.

    Examples: `nextprobe show runs/wing --csv wing.csv` and `nextprobe show out --problem SNAIL`

    Parameters
    ----------
    run
        The folder of a run or of a sweep.
    problem
        In a sweep, the trial's problem.
    arm
        In a sweep, the trial's arm. By default, the first.
    repetition
        In a sweep, the trial's repetition. By default, the first, which is 0.
    csv
        Also export every evaluation to this file.
    as_json
        Print the summary as JSON.
    """
    from nextprobe.profiles.run_page import write_run_page
    from nextprobe.tasks import manifest, trial_view
    from nextprobe.tasks.run_view import export, view_run

    folder = run.resolve()
    if (folder / manifest.FILE).is_file():
        sweep = manifest.Manifest.load(folder)
        trial = trial_view.find_trial(sweep, arm, problem, repetition or 0)
        view = trial_view.view_trial(folder, sweep, trial)
        page = trial_view.page_path(folder, trial)
    elif (problem, arm, repetition) != (None, None, None):
        raise InputError(f"{run} holds no sweep. Give a sweep's folder, or name no trial.")
    else:
        view, page = view_run(run), folder / "run.html"
    if csv:
        export(view, csv)
    print_summary(view.summary | {"page": str(write_run_page(page, view))}, as_json)


def print_summary(summary: dict[str, Any], as_json: bool) -> None:
    """The answer, how the run ended, and what it spent."""
    if as_json:
        print(json.dumps(summary, indent=2))
        return
    if summary["fun"] is not None:
        error = f" ± {summary['fun_error']:.2g}" if summary["fun_error"] else ""
        print(f"Best value: {summary['fun']:.10g}{error}")
        for name, value in summary["x"].items():
            print(f"  {name} = {value!r}")
    print("".join(letter for letter in summary["message"] if letter.isprintable()))
    counts = [f"{summary[k]} {k}" for k in ("given", "pending", "interrupted") if summary.get(k)]
    print(", ".join([f"Evaluations: {summary['spent']} of {summary['budget']}", *counts]))
    if summary["tools"]:
        print("Asked by:", _counted(summary["tools"]))
    if summary.get("chosen_by"):
        print("Chosen by:", _counted(summary["chosen_by"]))
    if "model_calls" in summary:
        cost = "" if summary["cost"] is None else f", cost {summary['cost']:.4g}"
        tokens = f"{summary['input_tokens']:,} input and {summary['output_tokens']:,} output tokens"
        print(f"Model calls: {summary['model_calls']}, with {tokens}{cost}")
    if "page" in summary:
        print(f"Page: {summary['page']}")


def _counted(counts: dict[str, int]) -> str:
    return ", ".join(f"{name} {count}" for name, count in counts.items())
