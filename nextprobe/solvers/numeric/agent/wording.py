"""The words that a model reads, from the files in data/prompts."""

import tomllib
from collections.abc import Collection
from functools import cache
from importlib import resources
from typing import Any

from jinja2 import StrictUndefined, Template

from nextprobe.solvers.numeric.tools import METHODS

PROMPTS = resources.files("nextprobe.data") / "prompts"


def instructions(tools: Collection[str]) -> str:
    """The agent's instructions, which mention only the tools on offer."""
    text = (PROMPTS / "agent.md").read_text(encoding="utf-8")
    return _template(text).render(tools=tools, methods=set(tools) & set(METHODS)).strip()


def say(message: str, /, **facts: Any) -> str:
    """One of the short messages, filled in."""
    return _template(_messages()[message]).render(facts).strip()


def legend(tool: str) -> str:
    """How to read an analysis tool's figures, if they need it."""
    return _messages().get(f"legend_{tool}", "").strip()


@cache
def _messages() -> dict[str, str]:
    return tomllib.loads((PROMPTS / "agent.toml").read_text(encoding="utf-8"))


@cache
def _template(text: str) -> Template:
    template: Template = Template(text, undefined=StrictUndefined, trim_blocks=True)
    return template
