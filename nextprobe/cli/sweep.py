"""nextprobe sweep"""

from typing import Annotated

from cyclopts import Parameter, validators

from nextprobe.cli.outcome import conclude


def sweep(
    source: Annotated[str, Parameter(name="PRESET_OR_FILE")] = "quick",
    /,
    *,
    out: str | None = None,
    workers: Annotated[int | None, Parameter(validator=validators.Number(gte=1, lte=1024))] = None,
    model: str | None = None,
    domain_model: str | None = None,
    baseline: str | None = None,
    fail_on_regression: bool = False,
    as_json: Annotated[bool, Parameter(name="--json")] = False,
) -> int:
    """Compare solvers on test problems or text domains, ending in a report and in MLflow.

    Running a sweep again carries on where it stopped.

    Example: `nextprobe sweep rotated --out results`

    Parameters
    ----------
    source
        A TOML sweep file, or one of quick, perturbed, noisy, rotated, larger, bounded and bbob;
        or, with a language model, models, reasoning, harnesses, cases, controllers and no_tools;
        or, on text, text_main, side_information, multi_task, proposers and kernels.
    out
        The results' folder, or s3://bucket/prefix. By default, one under .nextprobe/sweeps.
    workers
        How many trials run at once. By default, one for each core, or model_concurrency if more.
    model
        A language model in place of the one that the sweep's agent arms share.
    domain_model
        In a sweep on text, a model in place of the one that each domain's evaluator calls.
    baseline
        The folder of a sweep to compare with. By default, the previous one of the same name.
    fail_on_regression
        Exit with status 3 if an arm has clearly got worse.
    as_json
        Print the outcome as JSON.
    """
    from nextprobe.flows.launch import launch_sweep
    from nextprobe.tasks.setup.settings import read

    settings, module_folders = read(source)
    settings = settings.with_model(model) if model else settings
    settings = settings.with_domain_model(domain_model) if domain_model else settings
    outcome = launch_sweep(settings, out, module_folders, workers, baseline, fail_on_regression)
    return conclude(outcome, as_json, fail_on_regression)
