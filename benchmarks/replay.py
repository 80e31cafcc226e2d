"""How often the replay of `nextprobe verify` raises a false alarm, and which edits it catches.

python benchmarks/replay.py FOLDER      # a finished sweep on a built-in library
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from nextprobe.tasks.findings import Findings
from nextprobe.tasks.setup.manifest import Manifest
from nextprobe.tasks.suites.numeric.audit import InstanceAuditor
from nextprobe.tasks.suites.numeric.replay import agrees

TRIALS = 500
EDITS = (0, 1e-11, 1e-9, 1e-6, 1e-3, -1)


def caught(auditor, row):
    instance, x = auditor.instance(row.problem, row.repetition), np.array(row.x)
    value = instance.clean(x)
    return [not agrees(instance, x, row.clean * (1 + edit), value) for edit in EDITS]


def main(folder):
    auditor = InstanceAuditor(Manifest.load(folder), "all", Findings())
    history = pd.read_parquet(folder / "histories")
    # No relative edit changes a zero, or a value that is not finite.
    history = history[np.isfinite(history["clean"]) & (history["clean"] != 0)]
    trials = history.groupby(["arm", "problem", "repetition", "attempt"])
    picks = {
        "A random value of a trial": trials.sample(random_state=0),
        "A trial's best value": history.loc[trials["clean"].idxmin()],
    }
    print("| Relative edit | None |", " | ".join(f"{e:g}" for e in EDITS[1:-1]), "| To zero |")
    for name, rows in picks.items():
        drawn = rows.sample(min(TRIALS, len(rows)), random_state=0).itertuples()
        shares = np.mean([caught(auditor, row) for row in drawn], axis=0)
        print(f"| {name} |", " | ".join(f"{share:.1%}" for share in shares), "|")


if __name__ == "__main__":
    with np.errstate(all="ignore"):
        main(Path(sys.argv[1]))
