"""What a sweep spends on all but its trials, and how that grows with their number.

    python benchmarks/sweep_scale.py overhead rotated --out DIR     # any preset or sweep file
    python benchmarks/sweep_scale.py growth                         # about ten minutes

Overhead is the processor time of the flow and of its Prefect server, of starting the workers, and
of writing each evaluation to its spool, over that of all processes. The flow's time includes
Parquet, verification, scores, pictures and MLflow. The exit status is 1 if overhead is over 15%, or
if with ten times the trials each takes over 1.15 times as long, or the flow holds over 2 GB.
"""

import argparse
import os
import resource
import subprocess
import sys
import sysconfig
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import psutil

from nextprobe.tasks.storage.spool import Spool

WORKERS = 2
CHEAP = """
arms = ["newuoa", "bfgs", "bds", "powell", "nelder_mead"]
[problems]
features = ["perturbed", "rotated"]
"""


def sweep(source, out, scratch):
    """Run a sweep, and give its wall and processor seconds and the flow's peak memory."""
    servers = ("PREFECT_API_URL", "MLFLOW_TRACKING_URI")
    environment = {name: value for name, value in os.environ.items() if name not in servers}
    environment["NEXTPROBE_HOME"] = str(scratch / "home")
    program = Path(sysconfig.get_path("scripts")) / "nextprobe"
    command = [program, "sweep", source, "--out", out, "--workers", str(WORKERS)]
    began, before = time.perf_counter(), children_seconds()
    flow, workers = psutil.Popen(command, env=environment), {}
    memory = 0
    while flow.poll() is None:
        with suppress(psutil.Error, OSError, IndexError):
            status = Path(f"/proc/{flow.pid}/status").read_text()
            memory = 1024 * int(status.partition("VmHWM:")[2].split()[0])
            for child in flow.children(recursive=True):
                if "nextprobe.tasks.dispatch.worker:serve" in child.cmdline():
                    workers[child.pid] = sum(child.cpu_times()[:2])
        time.sleep(0.2)
    if flow.returncode:
        sys.exit("The sweep failed.")
    seconds = children_seconds() - before
    return time.perf_counter() - began, seconds, sum(workers.values()), memory


def children_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def within_workers(out, scratch):
    """The processor seconds of the workers' imports and spools, measured by doing them again."""
    before = children_seconds()
    subprocess.run([sys.executable, "-c", "import nextprobe.tasks.dispatch.worker"], check=True)
    imports = WORKERS * (children_seconds() - before)
    history = pd.read_parquet(out / "histories").iloc[:, 5:]
    rows = history.sample(20_000, replace=True, random_state=0).to_dict("records")
    with Spool(scratch / "spool") as spool:
        began = time.process_time()
        for row in rows:
            spool.write(
                "evaluation", **row | {"x": row["x"].tolist()}, elapsed=began, seconds=began
            )
    return imports + (time.process_time() - began) * len(history) / len(rows)


def overhead(source, out, scratch):
    wall, total, workers, memory = sweep(source, out, scratch)
    around, within = total - workers, within_workers(out, scratch)
    print(f"{wall:.0f} s on the clock, {total:.0f} s of processor time, {memory / 1e9:.2f} GB")
    print(f"flow and server: {around:.1f} s; workers' imports and spools: {within:.1f} s")
    print(f"overhead: {(around + within) / total:.1%}")
    return (around + within) / total < 0.15


def growth(scratch):
    each = []
    for repetitions in (10, 100):
        file, out = scratch / f"{repetitions}.toml", scratch / str(repetitions)
        file.write_text(f"repetitions = {repetitions}{CHEAP}")
        wall, total, _, memory = sweep(file, out, scratch)
        trials, evaluations = pd.read_parquet(out / "scores.parquet")[
            ["trials", "evaluations"]
        ].sum()
        each.append(total / trials)
        print(
            f"{trials:,} trials, {evaluations:,} evaluations: {wall:.0f} s on the clock, "
            f"{1000 * each[-1]:.1f} ms of processor time a trial, {memory / 1e9:.2f} GB"
        )
    return each[1] < 1.15 * each[0] and memory < 2e9


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("part", choices=["overhead", "growth"])
    parser.add_argument("source", nargs="?", default="rotated")
    parser.add_argument("--out", type=Path, help="a new folder in which to keep the sweep")
    given = parser.parse_args()
    with TemporaryDirectory() as folder:
        scratch = Path(folder)
        if given.part == "growth":
            return int(not growth(scratch))
        return int(not overhead(given.source, given.out or scratch / "out", scratch))


if __name__ == "__main__":
    sys.exit(main())
