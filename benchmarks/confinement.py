"""What confinement adds to an evaluation, beside the same evaluator unconfined in the same run.

    python benchmarks/confinement.py

The evaluator writes one new file and changes another. Projects have a .env, and no other file or
20,000 files in one folder or in 200.
"""

import os
import sys
import tempfile
import time
from contextlib import ExitStack, chdir
from pathlib import Path
from statistics import median
from unittest.mock import patch

from nextprobe.core.sandbox import isolation
from nextprobe.jobs.text.job import TextJob
from nextprobe.jobs.text.subject import open_subject

ROUNDS = 30
PROJECTS = {"small": (0, 1), "200 folders": (20_000, 200), "one folder": (20_000, 1)}
EVALUATORS = {"command": "sh score.sh", "function": "scoring:score"}
FILES = {
    "it.txt": "k = 1",
    ".env": "",
    "input": "",
    "score.sh": "cp $1 scratch; cp $1 input; echo 1",
    "scoring.py": "def score(t):\n    open('scratch', 'w'), open('input', 'w')\n    return 1, {}",
}


def fill(files, folders):
    for name, text in FILES.items():
        Path(name).write_text(text)
    for k in range(files):
        folder = Path(f"part{k % folders}" if folders > 1 else ".")
        folder.mkdir(exist_ok=True)
        (folder / f"file{k}.txt").write_text("content")


def measure(evaluator):
    """The kind of workspace, and the seconds of its start, a plain call and a confined one."""
    with ExitStack() as stack:
        job = TextJob(file=Path("it.txt"), evaluator=evaluator)
        plain = open_subject(job.with_backend(has_proposer=False), stack)
        began = time.perf_counter()
        confined = open_subject(job.with_backend(has_proposer=True), stack)
        confined.evaluator("k = 2")
        start, times = time.perf_counter() - began, ([], [])
        for _ in range(ROUNDS):
            for subject, seconds in zip((plain, confined), times, strict=True):
                began = time.perf_counter()
                assert subject.evaluator("k = 2")[0] == 1
                seconds.append(time.perf_counter() - began)
                Path("scratch").unlink(missing_ok=True)
        site = confined.workspaces.site
        return f"{site.isolation}, {site.privacy}", start, *map(median, times)


def main():
    kinds = [""] + ["landlock"] * bool(isolation.landlock_version())
    kinds += ["bubblewrap"] * bool(isolation.bubblewrap())
    print("| Project | Evaluator | Isolation | First | Unconfined | Confined | Added |")
    for project, size in PROJECTS.items():
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            fill(*size)
            sys.modules.pop("scoring", None)
            for form, evaluator in EVALUATORS.items():
                for kind in kinds:
                    with patch.dict(os.environ, {isolation.VARIABLE: kind}):
                        used, *seconds = measure(evaluator)
                    cells = [f"{s:.3f}" for s in (*seconds, seconds[2] - seconds[1])]
                    print("|", " | ".join([project, form, used, *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
