"""How fast a sweep is: against optiprofiler.benchmark, and in scoring one of the paper's size.

    python benchmarks/sweep_speed.py            # both, in three or four minutes
    python benchmarks/sweep_speed.py scoring

Both sides of the ratio run the same solvers on the same problems, features and seeds, each as a
fresh process in an empty folder, so start-up counts. OptiProfiler only scores: it draws and saves
nothing. The sweep also stores its histories, writes its report and logs to a new MLflow store.
The exit status is 1 if the sweep is less than four times faster.
"""

import argparse
import json
import os
import subprocess
import sys
import sysconfig
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from nextprobe.solvers.numeric.baselines import BASELINES

ARMS = ["cobyqa", "bds", "powell", "nelder_mead"]
FEATURES = ["perturbed", "rotated"]
REPETITIONS, MAX_DIM, BUDGET_FACTOR, WORKERS = 2, 5, 50, 2
LEAST_RATIO = 4


class Solver:
    """A baseline in OptiProfiler's calling convention, which has no budget."""

    def __init__(self, name):
        self.name = name

    def __call__(self, fun, x0):
        return BASELINES[self.name].solve(fun, x0, BUDGET_FACTOR * x0.size)


def timed(command, folder):
    """The wall seconds of a command, with no server of the user's in reach."""
    servers = ("NEXTPROBE_HOME", "PREFECT_API_URL", "MLFLOW_TRACKING_URI")
    environment = {name: value for name, value in os.environ.items() if name not in servers}
    environment |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    began = time.perf_counter()
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{command[0]} failed:\n{done.stderr}")
    return time.perf_counter() - began


def run_sweep(folder, arms, repetitions):
    """Run `nextprobe sweep` into folder/out, and give its seconds."""
    (folder / "speed.toml").write_text(
        f"repetitions = {repetitions}\narms = {json.dumps(arms)}\n[problems]\n"
        f"max_dim = {MAX_DIM}\nbudget_factor = {BUDGET_FACTOR}\nfeatures = {json.dumps(FEATURES)}"
    )
    command = Path(sysconfig.get_path("scripts")) / "nextprobe"
    return timed([command, "sweep", "speed.toml", "--out=out", f"--workers={WORKERS}"], folder)


def run_optiprofiler():
    """The other side of the ratio. Its scores go to a file in the current folder."""
    import optiprofiler

    from nextprobe.evaluators.features import as_optiprofiler

    scores, *_ = optiprofiler.benchmark(
        [Solver(arm) for arm in ARMS],
        solver_names=ARMS,
        feature=as_optiprofiler(FEATURES),
        plibs=["s2mpj"],
        ptype="u",
        maxdim=MAX_DIM,
        max_eval_factor=BUDGET_FACTOR,
        n_runs=REPETITIONS,
        seed=0,
        n_jobs=WORKERS,
        score_only=True,
        silent=True,
    )
    np.save("scores.npy", scores)


def ratio(folder):
    """Time both sides, and show their scores as evidence that they did the same work."""
    import pandas as pd

    ours = run_sweep(folder, ARMS, REPETITIONS)
    scores = pd.read_parquet(folder / "out/scores.parquet").set_index("arm").loc[ARMS]
    print(f"nextprobe sweep, {scores['trials'].sum():,} trials: {ours:.1f} s", flush=True)
    theirs = timed([sys.executable, Path(__file__).resolve(), "optiprofiler"], folder)
    print(f"optiprofiler.benchmark: {theirs:.1f} s\nratio: {theirs / ours:.1f}")
    for arm, other in zip(ARMS, np.load(folder / "scores.npy"), strict=True):
        print(f"  {arm}: {scores.loc[arm, 'optiprofiler_score']:.4f} here, {other:.4f} there")
    return theirs / ours >= LEAST_RATIO


def scoring(folder):
    """Time the views of a real sweep of 92 problems, 10 repetitions and 5 arms."""
    from nextprobe.tasks.reporting.views import write_views
    from nextprobe.tasks.setup.manifest import Manifest
    from nextprobe.tasks.storage.location import locate
    from nextprobe.tasks.storage.store import Store
    from nextprobe.tasks.suites import suite_of

    whole = run_sweep(folder, ["newuoa", "bfgs", "bds", "powell", "nelder_mead"], 10)
    manifest = Manifest.load(folder / "out")
    began = time.perf_counter()
    summary = suite_of(manifest).summarize(Store(folder / "out"))
    scored = time.perf_counter()
    write_views(manifest, locate(str(folder / "out")))
    drawn = time.perf_counter()
    trials, evaluations = summary.scores[["trials", "evaluations"]].sum()
    print(f"nextprobe sweep, {trials:,} trials, {evaluations:,} evaluations: {whole:.1f} s")
    print(f"  reading, scoring and bootstrap: {scored - began:.2f} s")
    print(f"  the same with the audit, profiles and report.html: {drawn - scored:.2f} s")
    return True


def main():
    parts = {"ratio": ratio, "scoring": scoring}
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("part", nargs="?", choices=[*parts, "optiprofiler"])
    chosen = parser.parse_args().part
    if chosen == "optiprofiler":
        run_optiprofiler()
        return 0
    passed = True
    for name in [chosen] if chosen else parts:
        with TemporaryDirectory() as folder:
            passed &= parts[name](Path(folder))
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
