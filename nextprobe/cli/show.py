"""nextprobe show"""

from pathlib import Path

from nextprobe.cli.options import AsJson
from nextprobe.cli.summary import print_summary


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
    """
    from nextprobe.tasks.reporting.trial_page import show_folder

    print_summary(show_folder(run, arm, problem, repetition, csv), as_json)
