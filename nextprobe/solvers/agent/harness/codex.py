"""OpenAI's Codex, which speaks the Responses API."""

import json
from dataclasses import replace

from jinja2 import StrictUndefined, Template

from nextprobe import data
from nextprobe.core.model import responses
from nextprobe.core.model.messages import Reply
from nextprobe.core.model.settings import Model
from nextprobe.solvers.agent.harness import launch
from nextprobe.solvers.agent.harness.program import (
    DUMMY_KEY,
    NEVER_SECONDS,
    SERVER,
    Commands,
    Json,
    Program,
    Setting,
)

CONFIG = data.FOLDER / "templates" / "codex.toml"
# Codex's catalogue gives its own models a JavaScript runner and a file editor, and hides MCP
# tools behind a search. No key of the configuration overrides that.
NO_BUILT_IN_TOOLS: Json = {
    "tool_mode": None,
    "apply_patch_tool_type": None,
    "supports_search_tool": False,
    "experimental_supported_tools": [],
}


class Codex(Program):
    title, command, package, path = "Codex", "codex", "@openai/codex@0.177.3", "/responses"
    key_header = "Authorization", "Bearer "
    confinement = "its shell, editor, JavaScript runner, web search and subagents are switched off"

    def configure(self, setting: Setting) -> Commands:
        folder = setting.home / ".codex"
        folder.mkdir()
        known = json.loads(launch.ask(setting.executable, "debug", "models", "--bundled"))
        models = [model | NO_BUILT_IN_TOOLS for model in known["models"]]
        (folder / "models.json").write_text(json.dumps({"models": models}))
        template = Template(CONFIG.read_text("utf-8"), undefined=StrictUndefined, finalize=_toml)
        values = {"catalogue": str(folder / "models.json"), "never": NEVER_SECONDS}
        (folder / "config.toml").write_text(template.render(vars(setting) | values), "utf-8")
        common = ["--strict-config", "--skip-git-repo-check", "-"]
        return Commands(
            ["exec", *common], ["exec", "resume", "--last", *common], {"RELAY_KEY": DUMMY_KEY}
        )

    def amend(self, request: Json, model: Model) -> Json:
        for holder in (request, *request["input"]):  # For some models, tools come as input.
            if holder.get("tools"):
                holder["tools"] = [t for t in holder["tools"] if t.get("name") == f"mcp__{SERVER}"]
        limits = {"max_output_tokens": model.max_output, "temperature": model.temperature}
        return request | {name: value for name, value in limits.items() if value is not None}

    def read(self, events: list[Json]) -> Reply:
        kinds = {event["type"]: event for event in events}
        last = kinds.get("response.incomplete") or kinds["response.completed"]
        items = [event["item"] for event in events if event["type"] == "response.output_item.done"]
        return replace(responses.reply(last["response"] | {"output": items}), handback={})


def _toml(value: object) -> str:
    """JSON's numbers and strings are TOML's, but for one control character."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
