"""Problems with their answers, by split: those that ship, and those in a user's file."""

import math
import random
import re
from pathlib import Path
from typing import Any, NamedTuple

from nextprobe.core.errors import InputError
from nextprobe.core.names import choose, fold
from nextprobe.evaluators.datasets import read_examples
from nextprobe.evaluators.domains import shipped_rows
from nextprobe.evaluators.domains.examples import SPLITS
from nextprobe.evaluators.domains.prompt import facility
from nextprobe.evaluators.domains.prompt.answers import essence

LONGEST_PROBLEM, LONGEST_ANSWER = 20_000, 500
HEADINGS = {
    "problem": ("problem", "question", "input", "prompt", "message", "text"),
    "answer": ("answer", "target", "label", "output", "expected"),
    "solution": ("solution",),
    "split": ("split",),
}
SPLIT_NAMES = {"train": "train", "training": "train", "test": "test", "testing": "test"}
SPLIT_NAMES |= dict.fromkeys(("val", "valid", "validation", "dev"), "val")


class Problem(NamedTuple):
    """`solution` is a worked one, if there is any."""

    text: str
    answer: Any
    solution: str = ""


Splits = dict[str, list[Problem]]


def from_package(task: str) -> Splits:
    """GSM8K or Facility Support."""
    splits: Splits = {split: [] for split in SPLITS}
    if task == "gsm8k":
        for row in shipped_rows("prompt/gsm8k/problems.jsonl"):
            solution = re.sub("<<.*?>>", "", row["solution"])  # Notes for a calculator.
            splits[row["split"]].append(Problem(row["problem"], str(row["answer"]), solution))
    else:
        for row in shipped_rows("prompt/facility_support/messages.jsonl"):
            labels = {part: row[part] for part in facility.PARTS}
            splits[row["split"]].append(Problem(row["message"], labels))
    return splits


def from_file(
    file: Path, problem_column: str | None, answer_column: str | None, seed: int
) -> Splits:
    """Each split is shuffled, so that its first few are a fair sample. Repeats are dropped."""
    rows = read_examples(file, has_columns=True)
    if not all(isinstance(row, dict) for row in rows):
        raise InputError(f"{file}: each example must be an object with a problem and an answer.")
    names = list(dict.fromkeys(name for row in rows for name in row))
    named = {"problem": problem_column, "answer": answer_column}
    columns = {role: _column(file, names, role, named.get(role)) for role in HEADINGS}
    if columns["problem"] == columns["answer"]:
        raise InputError(f"{file}: the problem and the answer must be different columns.")
    if columns["solution"] in (columns["problem"], columns["answer"]):
        columns["solution"] = None

    found: Splits = {split: [] for split in ("", *SPLITS)}
    seen: dict[str, tuple[int, tuple[str, object]]] = {}
    for number, row in enumerate(rows, 1):
        split, problem = _read(row, columns, f"{file}, example {number}")
        facts = split, essence(problem.answer)
        first, earlier = seen.setdefault(" ".join(problem.text.split()), (number, facts))
        if earlier != facts:
            raise InputError(
                f"{file}: examples {first} and {number} are the same problem with a different "
                "split or answer. Delete one of them."
            )
        if first == number:
            found[split].append(problem)
    for problems in found.values():
        random.Random(seed).shuffle(problems)
    if unsplit := found.pop(""):
        found = {split: unsplit[k::3] for k, split in enumerate(SPLITS)}
    elif not found["val"]:
        found |= {"train": found["train"][::2], "val": found["train"][1::2]}
    if not (found["train"] and found["val"]):
        raise InputError(f"{file} has too few problems to train and validate on; add some.")
    return found


def _column(file: Path, names: list[str], role: str, named: str | None) -> str | None:
    if named is not None:
        return choose("column", str(named), names)
    matches = [name for name in names if fold(name) in HEADINGS[role]]
    is_needed = role in ("problem", "answer")
    if len(matches) > 1 or (is_needed and not matches):
        remedy = f"Name it with the option {role}_column" if is_needed else "Rename the others"
        listed = ", ".join(map(repr, (matches or names)[:20]))
        raise InputError(f"{file}: cannot tell which of {listed} holds the {role}. {remedy}.")
    return matches[0] if matches else None


def _read(row: dict[str, Any], columns: dict[str, str | None], where: str) -> tuple[str, Problem]:
    cells = dict.fromkeys(columns, "")
    for role, name in columns.items():
        value = None if name is None else row.get(name)
        if isinstance(value, list | dict) or (type(value) is float and not math.isfinite(value)):
            raise InputError(f"{where}: {name!r} must be text or a finite number.")
        cells[role] = "" if value is None else str(value).strip()
        if name is not None and role != "solution" and not cells[role]:
            raise InputError(f"{where} has no {name!r}. Fill it in, or delete the example.")
    worked, _, answer = cells["answer"].rpartition("\n#### ")  # As GSM8K is published.
    for role, text, most in (
        ("problem", cells["problem"], LONGEST_PROBLEM),
        ("answer", answer, LONGEST_ANSWER),
    ):
        if len(text) > most:
            raise InputError(f"{where}: the {role} has over {most:,} characters; shorten it.")
    if re.fullmatch(r"-?\d+,(\d{1,2}|\d{4,})", answer):
        raise InputError(
            f"{where}: the answer {answer!r} may be a decimal or two numbers. Write a decimal "
            "with a point, or put a space after the comma."
        )
    if re.fullmatch(r"#(DIV/0!|N/A|NAME\?|NULL!|NUM!|REF!|VALUE!)", answer):
        raise InputError(
            f"{where}: the answer {answer} is a spreadsheet's error. Correct it, or put it in "
            "single quotes if it is meant."
        )
    split = SPLIT_NAMES.get(fold(cells["split"]), "")
    if cells["split"] and not split:
        raise InputError(f"{where}: the split {cells['split']!r:.40} must be train, val or test.")
    return split, Problem(cells["problem"], answer, cells["solution"] or worked)
