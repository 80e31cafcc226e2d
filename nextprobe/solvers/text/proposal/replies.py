"""Finding the new text in a model's reply, or saying why there is none."""

import json
import re
from collections.abc import Callable
from typing import NamedTuple

from nextprobe.solvers.text.proposal.edits import Unusable, apply_edits, has_edits
from nextprobe.solvers.text.proposal.repair import is_like, language

THOUGHT = r"(?:think|thinking|thought|reasoning|scratchpad)[>\]]"
OPENS_THOUGHT = re.compile(rf"^[ \t]*[<\[]{THOUGHT}", re.IGNORECASE | re.MULTILINE)
CLOSES_THOUGHT = re.compile(rf"[<\[]/{THOUGHT}", re.IGNORECASE)
FENCE = re.compile(r"( *)(`{3,}|~{3,})[ \t]*([^`]*)")
AFTER_PROSE = re.compile(r"[^`]*[:.] *(?=`{3,}[\w+-]*$)")
ONE_LINE = re.compile(r"[^`]*```+([^`\n]+)```+[^`]*")
# The tags and the introductions of blocks that go with an answer, rather than are it.
ASIDES = ("bash", "sh", "shell", "console", "output", "diff")
INTRODUCES_ASIDE = re.compile(
    r"\W*(?:(?:for )?example|usage|sample|output|expected|result|(?:to )?(?:run|call|use it|test)"
    r"|was|before|old|original|previous)\b",
    re.IGNORECASE,
)
REFUSAL = re.compile(
    r"\W*(?:sorry|unfortunately|as an ai|i)\b.{0,80}?"
    r"\b(?:(?:can ?not|can['\u2019]t|won['\u2019]t|will not|unable to|not able to) "
    r"(?:help|assist|comply|provide|fulfil|do (?:this|that))|must decline)",
    re.IGNORECASE,
)
TALK = re.compile(
    r"\A\W*(?:sure|certainly|of course|okay|ok|hmm|well|here|let|i|sorry|no|error)\b|\?|```|\A<"
    r"|\b(?:prompt|text|version|changes?|current|already|request)\b",
    re.IGNORECASE,
)
ELISION = re.compile(
    r"^\W*(?:\.\.\.|…)\W*(?:the )?(?:rest|remaining|existing|same as|unchanged|previous)\b.*"
    r"|^\W*(?:the )?(?:rest of|remaining|existing|other)\b.{0,40}\b(?:unchanged|as before)\W*$",
    re.IGNORECASE | re.MULTILINE,
)


class Block(NamedTuple):
    """What stands between fences, the tag of the first fence, and the lines of both."""

    text: str
    tag: str
    first: int
    last: int


def read_reply(reply: str, old: str, part: str) -> str:
    """The text that is to replace `old`, with the same line ends. Raises Unusable."""
    plain = unix(old)
    answer = _without_thoughts(unix(reply).removeprefix("\ufeff"))
    if has_edits(answer) and not has_edits(plain):
        new = apply_edits(answer, plain)
    else:
        new = _unwrapped(_whole(answer, plain), plain, part)
    if not new.strip():
        raise Unusable("it is empty")
    if len(new) < 400 and REFUSAL.match(new) and not REFUSAL.match(plain):
        raise Unusable("it is a refusal")
    if (gap := ELISION.search(new)) and gap[0] not in plain:
        raise Unusable(f"it leaves part of the text out, at {gap[0].strip()!r}")
    ending = plain[len(plain.rstrip("\n")) :]
    new = plain if new.strip() == plain.strip() else new.strip("\n") + ending
    return old if new == plain else new.replace("\n", "\r\n") if "\r\n" in old else new


def fence_for(*texts: str) -> str:
    """A fence that nothing in these texts can close."""
    return "`" * max([2, *(len(run) for text in texts for run in re.findall("`{3,}", text))]) + "`"


def unix(text: str) -> str:
    """With line feeds alone as its line ends."""
    return text.replace("\r\n", "\n")


def _without_thoughts(reply: str) -> str:
    """Tags inside a block are the candidate's own. Some servers leave out the opening tag."""
    lines = reply.split("\n")
    for block in _blocks(lines)[0]:
        lines[block.first : block.last] = ["_" * len(x) for x in lines[block.first : block.last]]
    outside = "\n".join(lines)
    if start := OPENS_THOUGHT.search(outside):
        if not (end := CLOSES_THOUGHT.search(reply, start.end())):
            raise Unusable("it ends before its thinking does")
        return reply[: start.start()] + _without_thoughts(reply[end.end() :])
    end = CLOSES_THOUGHT.search(outside)
    is_mention = end and end[0].replace("/", "") in outside[: end.start()]
    return reply[end.end() :] if end and not is_mention else reply


def _blocks(lines: list[str]) -> tuple[list[Block], int | None]:
    """The outermost blocks, and the line of a fence that is never closed.

    Models nest fences of one length, so inside a block a fence with a tag opens another.
    """
    blocks: list[Block] = []
    opening: re.Match[str] | None = None
    first = depth = 0
    for number, line in enumerate(lines):
        if opening is None and (prose := AFTER_PROSE.match(line)):
            line = line[prose.end() :]
        if not (fence := FENCE.fullmatch(line.rstrip())):
            continue
        if opening is None:
            opening, first, depth = fence, number, 1
        elif fence[2].startswith(opening[2]) and len(fence[1]) < len(opening[1]) + 4:
            depth += 1 if fence[3] else -1
            if not depth:
                inside = [x.removeprefix(opening[1]) for x in lines[first + 1 : number]]
                blocks.append(Block("\n".join(inside), opening[3].casefold(), first, number))
                opening = None
    return blocks, None if opening is None else first


def _whole(answer: str, old: str) -> str:
    # A closing fence may be glued to the last line.
    lines = re.sub(r"(?m)\A((?:.*\n)+[^`\n]*[^`\s])(`{3,})\s*\Z", r"\1\n\2", answer).split("\n")
    blocks, unclosed = _blocks(lines)
    if unclosed is not None:
        raise Unusable("a block is never closed, so the reply may have been cut off")
    if not blocks:
        inline = ONE_LINE.fullmatch(answer)
        return inline[1].strip() if inline else _bare(answer, old)
    if _is_one_block(blocks, lines, old):
        return "\n".join(lines[blocks[0].first + 1 : blocks[-1].last])
    tests: list[Callable[[Block], object]] = [
        lambda block: block.text.strip() != old.strip(),
        lambda block: block.tag not in ASIDES or old.startswith("#!"),
        lambda block: not INTRODUCES_ASIDE.match(_line_before(block, lines)),
        lambda block: _defined(block.text) & _defined(old) if old else language(block.text),
    ]
    for test in tests:
        blocks = list(filter(test, blocks)) or blocks
    if blocks[-1].tag == "diff" and "@@" not in old:
        raise Unusable("it is a diff, which cannot be applied")
    return blocks[-1].text


def _line_before(block: Block, lines: list[str]) -> str:
    return next((line.strip() for line in reversed(lines[: block.first]) if line.strip()), "")


def _defined(code: str) -> set[str]:
    return set(re.findall(r"^(?:def|class|function|fn|func) +(\w+)", code, re.MULTILINE))


def _is_one_block(blocks: list[Block], lines: list[str], old: str) -> bool:
    """Bare fences inside a block look like the end of one block and the start of the next."""
    if len(blocks) == 1 or any(lines[block.first].strip() != "```" for block in blocks[1:]):
        return False
    whole = "\n".join(lines[blocks[0].first + 1 : blocks[-1].last])
    if "```" in old and _likeness(whole, old) > max(_likeness(b.text, old) for b in blocks):
        return True
    if blocks[0].text.rstrip().endswith(":") or not blocks[-1].text.strip():
        return True
    if language(old) or re.search(r"^#|(?::|```)\W*$", _line_before(blocks[1], lines)):
        return False
    raise Unusable("it may be two blocks or one within another; make the outer fences longer")


def _bare(answer: str, old: str) -> str:
    """With no block, a reply counts only if it cannot be talk: it is in its parent's language, or
    is a word or two, or has much of its parent's words and none that speak of the task."""
    text = answer.strip("\n").rstrip()
    if not text.strip() or is_like(text, old) or _as_object(text):
        return text
    if REFUSAL.match(text):
        raise Unusable("it is a refusal")
    signs = {sign.casefold() for sign in TALK.findall(text)}
    is_talk = signs - {sign.casefold() for sign in TALK.findall(old)}
    is_terse = len(text.split()) <= 3 and len(text) < 40 and not text.endswith((".", "!", "。"))
    if is_talk or language(old) or not (is_terse or _likeness(text, old) >= 0.5):
        raise Unusable("it has no fenced block")
    return text


def _unwrapped(text: str, old: str, part: str) -> str:
    """Some models answer with an object that holds the part under its name."""
    inner = _as_object(text).get(part)
    return inner if isinstance(inner, str) and part not in _as_object(old) else text


def _as_object(text: str) -> dict[str, object]:
    try:
        found = json.loads(text) if text.lstrip().startswith("{") else {}
    except (ValueError, RecursionError):
        return {}
    return dict(found)


def _likeness(new: str, old: str) -> float:
    """The share of the old text's words that the new one has."""
    words = set(re.findall(r"\w+", old.casefold()))
    return len(words & set(re.findall(r"\w+", new.casefold()))) / max(len(words), 1)
