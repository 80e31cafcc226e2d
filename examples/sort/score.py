"""Scores a sorting function. The candidate runs in another process and only returns data, so it
can neither print a score of its own nor change how the score is computed."""

import json
import sys
from pathlib import Path

import nextprobe

CASES = [[], [2, 1], [3, 1, 2], [1, 1, 0]]

code, box = Path(sys.argv[1]).read_text(), nextprobe.Sandbox(time_limit=5)
runs = [(case, box.run(code, "sort", case)) for case in CASES]
wrong = [f"{case}: {run.error or run.value}" for case, run in runs if run.value != sorted(case)]
print(json.dumps({"score": 1 - len(wrong) / len(CASES), "wrong": wrong}))
