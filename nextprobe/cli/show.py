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
        The folder of a run, on numbers or on text, or of a sweep.
    problem
        In a sweep, the trial's problem or domain.
    arm
        In a sweep, the trial's arm. By default, the first.
    repetition
        In a sweep, the trial's repetition. By default, the first, which is 0.
    csv
        Also export every evaluation to this file. Only an earlier export is replaced.
    as_json
        Print the summary as JSON.
    """
    from nextprobe.jobs.viewing import text_journal
    from nextprobe.jobs.viewing.outputs import export, place_page
    from nextprobe.jobs.viewing.run_view import view_run
    from nextprobe.profiles.run_page import write_run_page
    from nextprobe.tasks.reporting import trial_view
    from nextprobe.tasks.setup import manifest

    folder = run.resolve()
    if (folder / manifest.FILE).is_file():
        sweep = manifest.Manifest.load(folder)
        trial = trial_view.find_trial(sweep, arm, problem, repetition or 0)
        if sweep.domains:
            from nextprobe.tasks.trials.text_trial import search_folder

            _show_text(search_folder(folder, trial), csv, as_json)
            return
        view = trial_view.view_trial(folder, sweep, trial)
        page = trial_view.page_path(folder, trial)
    elif (problem, arm, repetition) != (None, None, None):
        raise InputError(f"{run} holds no sweep. Give a sweep's folder, or name no trial.")
    elif text_journal.is_text_run(run):
        _show_text(folder, csv, as_json)
        return
    else:
        view, page = view_run(run), folder / "run.html"
    if csv:
        export(view.frame, csv)
    print_summary(view.summary | {"page": str(write_run_page(place_page(page), view))}, as_json)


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
    _print_progress(summary, "given", "pending", "interrupted")
    if summary["tools"]:
        print("Asked by:", _counted(summary["tools"]))
    if summary.get("chosen_by"):
        print("Chosen by:", _counted(summary["chosen_by"]))
    if "model_calls" in summary:
        cost = "" if summary["cost"] is None else f", cost {summary['cost']:.4g}"
        print(f"Model calls: {summary['model_calls']}, with {_tokens(summary)}{cost}")
    if "page" in summary:
        print(f"Page: {summary['page']}")


def print_text_summary(summary: dict[str, Any], as_json: bool) -> None:
    """The same for a text run."""
    if as_json:
        print(json.dumps(summary, indent=2))
        return
    if summary["mode"]:
        print(f"Mode: {summary['mode']}")
    if summary["best_idx"] is not None:
        split = " (validation)" * (summary["mode"] == "generalization")
        print(f"Seed score: {_score(summary['seed_score'])}{split}")
        print(f"Best score: {_score(summary['best_score'])} (candidate {summary['best_idx']})")
    if test := summary["test"]:
        scores = ", ".join(f"{key} {_score(test[key])}" for key in ("seed", "best", "gain"))
        interval = f" (95% interval {_score(test['low'])} to {_score(test['high'])})"
        print(f"Test set: {scores}{interval * (test['low'] is not None)}")
    _print_progress(summary, "failed", "unfinished")
    print(f"Candidates: {summary['candidates']}, of which {summary['kept']} kept")
    print(f"Model calls: {summary['model_calls']}, with {_tokens(summary)}")
    if summary["cost"] is not None:
        unpriced = summary["unpriced_calls"]
        print(f"Cost: {summary['cost']:.4g}" + f", and {unpriced} unpriced calls" * bool(unpriced))
    if "page" in summary:
        print(f"Page: {summary['page']}")


def _show_text(folder: Path, csv: Path | None, as_json: bool) -> None:
    from nextprobe.jobs.viewing.outputs import export, place_page
    from nextprobe.jobs.viewing.text_view import view_text_run
    from nextprobe.profiles.text_page import write_text_page

    view = view_text_run(folder)
    if csv:
        export(view.frame, csv)
    page = write_text_page(place_page(folder / "run.html"), view)
    print_text_summary(view.summary | {"page": str(page)}, as_json)


def _print_progress(summary: dict[str, Any], *kinds: str) -> None:
    print("".join(letter for letter in summary["message"] if letter.isprintable()))
    counts = [f"{summary[kind]} {kind}" for kind in kinds if summary.get(kind)]
    budget = "" if summary["budget"] is None else f" of {summary['budget']}"
    print(", ".join([f"Evaluations: {summary['spent']}{budget}", *counts]))


def _tokens(summary: dict[str, Any]) -> str:
    return f"{summary['input_tokens']:,} input and {summary['output_tokens']:,} output tokens"


def _score(score: float | None) -> str:
    return "none" if score is None else f"{score:.6g}"


def _counted(counts: dict[str, int]) -> str:
    return ", ".join(f"{name} {count}" for name, count in counts.items())
