"""nextprobe deploy"""

import json
from contextlib import suppress
from functools import partial
from typing import Annotated

from cyclopts import Parameter, validators

from nextprobe.cli.options import AsJson
from nextprobe.core.errors import InputError
from nextprobe.core.telemetry import apply_defaults


def deploy(
    source: Annotated[str, Parameter(name="PRESET_OR_FILE")],
    /,
    *,
    cron: str | None = None,
    timezone: str | None = None,
    pool: str | None = None,
    serve: bool = False,
    out: str | None = None,
    workers: Annotated[int | None, Parameter(validator=validators.Number(gte=1, lte=1024))] = None,
    baseline: str | None = None,
    fail_on_regression: bool = False,
    as_json: AsJson = False,
) -> None:
    """Register a sweep with the Prefect server at PREFECT_API_URL. Doing it again updates it.

    Example: `nextprobe deploy nightly.toml --cron "0 2 * * *" --timezone Europe/Paris`

    Parameters
    ----------
    source
        A TOML sweep file or a preset, as for `nextprobe sweep`.
    cron
        When it runs. Without this it has no schedule, and runs when you start it.
    timezone
        The schedule's time zone. By default, UTC.
    pool
        The process pool whose workers run it, which is created if missing. By default, nextprobe.
    serve
        Use no pool: stay here and run it until Ctrl-C.
    out
        The folder or s3:// address under which each run gets a folder. By default,
        .nextprobe/sweeps.
    workers
        How many trials run at once. By default, one for each core of the machine that runs them.
    baseline
        The folder of a sweep to compare each run with. By default, the previous run.
    fail_on_regression
        Fail a run in which an arm has clearly got worse.
    as_json
        Print what was registered as JSON.
    """
    from nextprobe.tasks.setup.settings import read

    if serve and pool is not None:
        raise InputError("--serve runs the sweep with no pool; drop it or --pool.")
    settings, module_folders = read(source)
    apply_defaults()
    from nextprobe.flows import deploy as deployment

    plan = deployment.plan(
        settings,
        module_folders,
        cron=cron,
        timezone=timezone,
        out=out,
        workers=workers,
        baseline=baseline,
        fail_on_regression=fail_on_regression,
    )
    if serve:
        with suppress(KeyboardInterrupt):
            deployment.serve(plan, partial(_show, as_json=as_json))
    else:
        _show(deployment.deploy(plan, "nextprobe" if pool is None else pool), as_json)


def _show(facts: dict[str, str], as_json: bool) -> None:
    named = {title.lower().replace(" ", "_"): fact for title, fact in facts.items()}
    lines = "\n".join(f"{title}: {fact}" for title, fact in facts.items())
    print(json.dumps(named, indent=2) if as_json else lines, flush=True)
