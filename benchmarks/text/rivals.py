"""The rivals of the blackbox domain on equal calls: the lowest value, as the median of 3 seeds.

python benchmarks/text/rivals.py [CALLS [PROBLEM ...]]
"""

import sys
from statistics import median

from nextprobe.tasks.suites.text.rivals import RIVALS, run_rival

PROBLEMS = "Hartmann3_3D", "Michalewicz_4D", "F08_Rosenbrock_5D"

if __name__ == "__main__":
    calls = int(sys.argv[1]) if sys.argv[1:] else 200
    for problem in sys.argv[2:] or PROBLEMS:
        options = {"problem": problem, "calls": calls}
        for name in RIVALS:
            lowest = median(-run_rival(name, options, 1, seed)[-1] for seed in range(3))
            print(f"{problem}, {name}: {lowest:.6g}", flush=True)
