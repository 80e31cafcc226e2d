"""nextprobe report"""

from typing import Annotated

from cyclopts import Parameter

from nextprobe.cli.outcome import conclude


def report(
    folder: Annotated[str, Parameter(name="DIR")],
    /,
    *,
    arms: Annotated[list[str] | None, Parameter(consume_multiple=True)] = None,
    baseline: str | None = None,
    fail_on_regression: bool = False,
    as_json: Annotated[bool, Parameter(name="--json")] = False,
) -> int:
    """Verify a finished sweep, build its report again, and log it to MLflow if that lacks it.

    Example: `nextprobe report results --arms autopilot cobyqa`

    Parameters
    ----------
    folder
        The sweep's folder, or an address such as s3://bucket/prefix.
    arms
        Score only these, in a report of their own. Scores depend on which arms are compared.
    baseline
        The folder of a sweep to compare with. By default, the previous one of the same name.
    fail_on_regression
        Exit with status 3 if an arm has clearly got worse.
    as_json
        Print the outcome as JSON.
    """
    from nextprobe.flows.launch import launch_report

    outcome = launch_report(folder, arms, baseline, fail_on_regression)
    return conclude(outcome, as_json, fail_on_regression) or int(bool(outcome.tracking_error))
