"""An external program that scores a text: a file goes in, and its last line comes back."""

import base64
import hashlib
import json
import math
import mimetypes
import os
import re
import tempfile
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from nextprobe.core.errors import InputError
from nextprobe.core.files import both_ends
from nextprobe.core.image import Image
from nextprobe.core.model.settings import KEY_VARIABLE
from nextprobe.core.secrets import doubtful_secrets as secrets
from nextprobe.core.text import tidy
from nextprobe.evaluators.probation import CANNOT_START, Probation
from nextprobe.evaluators.running import Finished, Runner, last_line
from nextprobe.evaluators.text_file import TextFile

CANDIDATE, EXAMPLE = "{candidate}", "{example}"
MARK = re.compile(r"(?<!\$)\{(?:candidate|example)\}", re.IGNORECASE)
LONGEST_LINE = 1_000_000
LONGEST_OUTPUT = 64_000
LARGEST_IMAGE = 10_000_000
MOST_IMAGES = 16
IMAGE_KINDS = ("image/png", "image/jpeg", "image/gif", "image/webp")
NOT_RUN = (126, 127)  # A shell's statuses for a program that it cannot start.
SCRIPTS = (
    *(".py", ".sh", ".bash", ".zsh", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl", ".php", ".lua"),
    *(".r", ".jl", ".m", ".go", ".java", ".jar", ".awk", ".tcl", ".ps1", ".mk", ".exs", ".hs"),
)


class Command:
    """An evaluator for `optimize_anything`. It runs in the current folder. Threads may share it."""

    def __init__(
        self,
        words: Sequence[str],
        file: TextFile,
        probation: Probation,
        *,
        has_examples: bool,
        timeout: float | None,
        passed: Collection[str],
    ) -> None:
        marks = {mark.lower() for word in words for mark in MARK.findall(word)}
        if EXAMPLE in marks and not has_examples:
            raise InputError(f"The command has {EXAMPLE}, but there is no --dataset; give one.")
        if CANDIDATE not in marks and any(file.is_at(Path(word)) for word in words):
            raise InputError(
                f"The command names {file.path}, which never changes. Write {CANDIDATE} there."
            )
        wanted = [CANDIDATE, EXAMPLE] if has_examples else [CANDIDATE]
        self._words = [*words, *(mark for mark in wanted if mark not in marks)]
        self._file, self._probation, self._has_examples = file, probation, has_examples
        program = words[0]
        if MARK.search(program):
            raise InputError(f"Put an interpreter in front of {program}, as in: sh {program}")
        self._runner = Runner(program, Path.cwd(), timeout, _withheld(passed))

    def __call__(self, candidate: str, example: Any = None) -> tuple[float, dict[str, Any]]:
        with tempfile.TemporaryDirectory(prefix="nextprobe-", ignore_cleanup_errors=True) as name:
            folder = Path(name).resolve()
            paths = {
                CANDIDATE: folder / self._file.path.name,
                EXAMPLE: folder / f"{self._file.path.name}.example.json",
            }
            self._file.write(paths[CANDIDATE], candidate)
            if self._has_examples:
                paths[EXAMPLE].write_text(json.dumps(example), encoding="ascii")
            words = [MARK.sub(lambda mark: str(paths[mark[0].lower()]), w) for w in self._words]
            with self._runner.run(words) as finished:
                return self._read(finished, candidate, paths[CANDIDATE])

    def close(self) -> None:
        """End the copies that still run."""
        self._runner.close()

    def _read(self, finished: Finished, candidate: str, path: Path) -> tuple[float, dict[str, Any]]:
        line = last_line(finished.output, LONGEST_LINE)
        score, info = _parse(line)
        output = both_ends(finished.output, LONGEST_OUTPUT).rstrip()
        errors = both_ends(finished.errors, LONGEST_OUTPUT).rstrip()
        names_candidate = bool(re.search(rf"{re.escape(str(path))}(?!\.example)", output + errors))

        def lasting(text: str) -> str:
            """Without the temporary folder, whose name differs each time and tells nothing."""
            return text.replace(f"{path.parent}{os.sep}", "")

        if score is not None:
            self._probation.is_over = True
            output = output.rpartition("\n")[0].rstrip()
        if "images" in info:
            listed = info["images"] if isinstance(info["images"], list) else [info["images"]]
            info["images"] = [_image(str(name)) for name in listed[:MOST_IMAGES]]
        for key, text in (("stdout", output), ("stderr", errors)):
            if text:
                info[f"captured_{key}" if key in info else key] = lasting(text)
        if score is not None and finished.status == 0:
            return score, info
        fault = finished.ending
        if finished.status == 0:
            form = 'a number, or a JSON object with a number under "score"'
            fault = f"its last line must be {form}, but is {tidy(lasting(line))[:200]!r}"
        if score is None:
            said = tidy(lasting(_complaint(errors) or line))[:250] if finished.status != 0 else ""
            cannot_start = finished.status in NOT_RUN or bool(CANNOT_START.search(errors))
            is_plain = finished.status == 0 or (cannot_start and not names_candidate)
            cause = f"{fault}: {said}" if said else fault
            self._probation.note_failure(candidate, cause, is_plain=is_plain)
        own = {"reported_error": info.pop("error")} if "error" in info else {}
        return math.nan, {"error": f"The evaluation failed: {fault}.", **own, **info}


def command_digest(words: Sequence[str], file: TextFile) -> str:
    """Changes with a command, and with the content of the program and scripts that it names.
    Other files make no difference, since the command may write to them."""
    digest = hashlib.sha256(json.dumps(words).encode())
    names = [part for word in words for part in (word, *re.split(r"[\s=;&|'\"]+", word))]
    names += [
        f"{words[k].replace('.', '/')}.py" for k in range(1, len(words)) if words[k - 1] == "-m"
    ]
    for name in dict.fromkeys(names):
        # Unlike Path.is_file, this takes a word that is too long to be a file's name.
        if os.path.isfile(name) and os.access(name, os.R_OK) and not file.is_at(Path(name)):  # noqa: PTH113
            with Path(name).open("rb") as content:
                if name == words[0] or name.lower().endswith(SCRIPTS) or content.read(2) == b"#!":
                    digest.update(hashlib.file_digest(content, "sha256").digest())
    return digest.hexdigest()[:12]


def _withheld(passed: Collection[str]) -> set[str]:
    """The variables that hold a key, under whatever name."""
    for name in passed:
        if name not in os.environ:  # It may be NAME=VALUE, or a key: never show it.
            raise InputError("--pass-env takes the name of a variable that is set, not a value.")
    hidden = secrets()
    holders = {name for name, value in os.environ.items() if any(key in value for key in hidden)}
    return (holders - {"PATH", "HOME", "PYTHONPATH"} | {KEY_VARIABLE}) - set(passed)


def _parse(line: str) -> tuple[float | None, dict[str, Any]]:
    """The score on a line, if there is one, and the side information beside it."""
    try:
        if not line.startswith("{"):
            return float(line), {}
        info = json.loads(line)
        score = info.pop("score")
        return math.nan if score is None else float(score), info
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError):
        return None, {}


def _complaint(errors: str) -> str:
    """The line most likely to name the cause. Some runtimes end with a stack or their version."""
    lines = [line.strip() for line in errors.splitlines() if line.strip()]
    named = [line for line in lines if re.match(r"[\w.]*(Error|Exception)\b", line)]
    return (named or lines or [""])[-1]


def _image(name: str) -> Image | str:
    """Read at once: the file may be in the temporary folder, or be written again."""
    path, kind = Path(name), mimetypes.guess_type(name)[0]
    try:
        if kind not in IMAGE_KINDS:
            fault = "it is not a PNG, JPEG, GIF or WebP file"
        elif not path.is_file():
            fault = "there is no such file"
        elif path.stat().st_size > LARGEST_IMAGE:
            fault = f"it has over {LARGEST_IMAGE:,} bytes"
        else:
            return Image(base64_data=base64.b64encode(path.read_bytes()).decode(), media_type=kind)
    except OSError as error:
        fault = str(error.strerror)
    return f"[{path.name} is not shown: {fault}]"
