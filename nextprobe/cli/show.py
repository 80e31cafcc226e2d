"""nextprobe show"""

import json
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

AsJson = Annotated[bool, Parameter(name="--json")]


def show(run: Path, /, *, csv: Path | None = None, as_json: AsJson = False) -> None:
    """Sum up a run of minimize and write its page, even while it goes on.

    Example: `nextprobe show runs/wing --csv wing.csv`

    Parameters
    ----------
    run
        The run's folder.
    csv
        Also export every evaluation to this file.
    as_json
        Print the summary as JSON.
    """
    from nextprobe.profiles.run_page import write_run_page
    from nextprobe.tasks.run_view import view_run

    view = view_run(run)
    if csv:
        view.export(csv)
    page = write_run_page(run.resolve() / "run.html", view.summary, view.frame)
    print_summary(view.summary | {"page": str(page)}, as_json)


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
    counts = [f"{summary[k]} {k}" for k in ("given", "pending", "interrupted") if summary[k]]
    print(", ".join([f"Evaluations: {summary['spent']} of {summary['budget']}", *counts]))
    if summary["tools"]:
        print("Asked by:", ", ".join(f"{tool} {count}" for tool, count in summary["tools"].items()))
    if "page" in summary:
        print(f"Page: {summary['page']}")
