"""The one answer on a reply's last line. Reading it never involves the right answer."""

import re
import unicodedata
from fractions import Fraction

from nextprobe.core.excerpts import clip
from nextprobe.evaluators.domains import Invalid, Scored

LONGEST_LINE = 1000
NUMBER = re.compile(
    r"(?:(?<!\w)[-+])?(?:(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?|(?<!\w)\.\d+)"
    r"(?:[eE][-+]?\d{1,2}(?!\d)|/0*[1-9]\d*)?",
    re.ASCII,
)
LABEL = re.compile(r"[\s*_#>`]*(?:the )?(?:final )?answer[\s*_]*(?::|is\b:?)", re.IGNORECASE)
# Lines that only close a block of code or mathematics.
CLOSERS = ("", "```", "$$", r"\]")


def number(text: str) -> Fraction | None:
    """The value of a text that is one number and nothing else."""
    text = _plain(text).strip()
    return _value(text) if len(text) <= LONGEST_LINE and NUMBER.fullmatch(text) else None


def grade_number(reply: str, right: str) -> Scored:
    """The line must hold one number; words and units around it do not count."""
    found = NUMBER.findall(_plain(_last_line(reply)))
    if len(found) != 1:
        raise Invalid(f"The last line must hold exactly one number, and holds {len(found)}.")
    return float(_value(found[0]) == number(right)), {"parsed_answer": found[0]}


def grade_text(reply: str, right: str) -> Scored:
    """The whole line after its label is the answer; case, spacing and emphasis do not count."""
    given = _last_line(reply)
    return float(essence(given) == essence(right)), {"parsed_answer": clip(given.strip(), 200)}


def essence(answer: str) -> str | Fraction:
    """What two answers share if they are the same."""
    text = " ".join(unicodedata.normalize("NFC", answer).casefold().split())
    bare = text.lstrip("*`\"'“”$ ").rstrip("*`\"'“”$ .") or text
    if boxed := re.fullmatch(r"\\boxed\{(.*)\}", bare):
        bare = boxed[1]
    return bare if (value := number(bare)) is None else value


def _last_line(reply: str) -> str:
    lines = [line for line in reply.splitlines() if line.strip() not in CLOSERS]
    if not lines:
        raise Invalid("The reply is empty.")
    if len(line := lines[-1]) > LONGEST_LINE:
        raise Invalid(f"The last line has over {LONGEST_LINE:,} characters.")
    return line[found.end() :] if (found := LABEL.match(line)) else line


def _plain(text: str) -> str:
    """Without what LaTeX and currency signs put inside a number."""
    text = re.sub(r"\\[dt]?frac\{(\d+)\}\{(\d+)\}", r"\1/\2", text)
    return re.sub(r"\\?[$€£]|\\[,!]", "", text.replace("{,}", ",").replace("−", "-"))


def _value(text: str) -> Fraction:
    above, _, below = text.replace(",", "").partition("/")
    return Fraction(above) / int(below or 1)
