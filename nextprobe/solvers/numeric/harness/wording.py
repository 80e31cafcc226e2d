"""The words that a model reads only under an outside harness."""

import tomllib
from typing import Any

from jinja2 import StrictUndefined, Template

from nextprobe.solvers.numeric.agent.wording import PROMPTS


def tell(message: str, /, **facts: Any) -> str:
    """One of the messages, filled in."""
    text = tomllib.loads((PROMPTS / "harness.toml").read_text(encoding="utf-8"))[message]
    template: Template = Template(text, undefined=StrictUndefined, trim_blocks=True)
    return template.render(facts).strip()
