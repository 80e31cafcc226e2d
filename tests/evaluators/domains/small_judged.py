"""Very small runs of the domains that hold a model fixed, with scripted solvers and judges."""

import base64
import functools
import io
import re

from PIL import Image

from nextprobe.evaluators.domains import shipped_rows
from nextprobe.evaluators.domains.agent_skills.repository import shipped_repository
from nextprobe.evaluators.domains.arc_agi import read_puzzles
from nextprobe.evaluators.domains.arc_agi.grids import written

CARE = "Check each step twice."
ADVICE = "Restore each module as you remember it."
ARC_PROGRAM = """\
def solve(train_inputs, train_outputs, test_inputs, llm):
    def attempt(grid):
        reply = llm("GRID " + "/".join("".join(map(str, row)) for row in grid))
        return [[int(cell) for cell in row] for row in reply.split("/")]

    return {"test": [[attempt(grid)] for grid in test_inputs]}
"""
DRAWING = """\
<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 80 60">
  <circle cx="20" cy="45" r="12" fill="none" stroke="black"/>
  <circle cx="60" cy="45" r="12" fill="none" stroke="black"/>
  <ellipse cx="40" cy="22" rx="14" ry="9" fill="orange"/>
</svg>
"""
PYRAMID = """\
def build():
    vertices = [[0, 0, 0], [2, 0, 0], [0, 2, 0], [0, 0, 3]]
    return vertices, [[0, 2, 1], [0, 1, 3], [1, 2, 3], [2, 0, 3]]
"""


def whole_text(prompt):
    """All that a function is sent, with the images' addresses."""
    return prompt if isinstance(prompt, str) else repr(prompt)


def as_model(scripted):
    """A scripted function of a request's whole text, as a domain's `model`."""
    return lambda prompt: scripted(whole_text(prompt))


def _letters(text):
    """The same for a text, its JSON and its repr."""
    return re.sub(r"\\u\w{4}|\\.|[^A-Za-z0-9]", "", text)


@functools.cache
def _sums():
    rows = shipped_rows("prompt/gsm8k/problems.jsonl")
    return {_letters(row["problem"]): row["answer"] for row in rows}


def arithmetic(text):
    """Right only if it is told to take care."""
    letters = _letters(text)
    answers = [answer for problem, answer in _sums().items() if problem in letters]
    return f"Some steps.\nAnswer: {answers[0] if answers and CARE in text else -1}"


@functools.cache
def _grids():
    puzzles = (puzzle for split in read_puzzles(20, 0).values() for puzzle in split)
    pairs = (pair for p in puzzles for pair in zip(p.test_inputs, p.test_outputs, strict=True))
    return {written(given): written(wanted) for given, wanted in pairs}


def puzzler(text):
    """Right only if it is asked as ARC_PROGRAM asks."""
    found = re.search(r"GRID ([\d/]+)", text)
    return _grids().get(found[1], "0") if found else "I cannot tell."


def true_fix():
    """A command that writes the shipped repository's clean source."""
    clean = shipped_repository()
    return "".join(f"cat > {name} <<'END'\n{clean.files[name]}END\n" for name in clean.sources)


def coder(text):
    """Mends the bug only if it is advised to."""
    return f"```bash\n{true_fix()}```" if ADVICE in text and "Exit status" not in text else "DONE"


def critic(text):
    """Likes a first picture that is not blank. It needs the image's address in the text."""
    found = re.search(r"data:image/png;base64,([\w+/=]+)", text)
    low, high = Image.open(io.BytesIO(base64.b64decode(found[1]))).convert("L").getextrema()
    return f'{{"comments": "Scripted.", "score": {70 if low < high else 5}}}'


# `cad` has no seed, and PYRAMID beats any first script that fails, such as "build = None".
SMALL = {
    "prompt": ({"size": 2}, CARE, arithmetic),
    "arc_agi": ({"size": 2}, ARC_PROGRAM, puzzler),
    "agent_skills": ({"size": 1, "max_steps": 2}, ADVICE, coder),
    "svg": ({"size": 2}, DRAWING, critic),
    "cad": ({"size": 2, "library": "numpy"}, PYRAMID, critic),
}
