"""Anthropic's Claude Code, which speaks the Messages API."""

import json
from collections import defaultdict

from nextprobe.core.errors import InputError
from nextprobe.core.model.messages import Reply, ToolCall, Usage
from nextprobe.core.model.settings import Model
from nextprobe.solvers.agent.harness.program import (
    DUMMY_KEY,
    NEVER_SECONDS,
    SERVER,
    Commands,
    Json,
    Program,
    Setting,
)

PREFIX = f"mcp__{SERVER}__"
INPUT_COUNTS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
WAITS = ("API_TIMEOUT_MS", "MCP_TIMEOUT", "MCP_TOOL_TIMEOUT", "CLAUDE_CODE_MCP_TOOL_IDLE_TIMEOUT")


class ClaudeCode(Program):
    title, command, path = "Claude Code", "claude", "/v1/messages"
    package = "@anthropic-ai/claude-code@2.1.358"
    key_header = "x-api-key", ""
    confinement = "its built-in tools, skills, hooks and memory are switched off"

    def configure(self, setting: Setting) -> Commands:
        model, servers, prompt = setting.model, setting.home / "mcp.json", setting.home / "rules"
        if model.reasoning == "minimal":
            raise InputError('Claude Code has no reasoning effort "minimal"; use "low" or "none".')
        server = {"type": "http", "url": setting.tools_url, "timeout": NEVER_SECONDS * 1000}
        servers.write_text(json.dumps({"mcpServers": {SERVER: server}}))
        prompt.write_text(setting.instructions, "utf-8")
        arguments = [
            *("--print", "--bare", "--restricted", "--disable-slash-commands", "--tools="),
            *("--strict-mcp-config", f"--mcp-config={servers}", f"--allowedTools=mcp__{SERVER}"),
            *("--permission-mode=dontAsk", f"--append-system-prompt-file={prompt}"),
            f"--model={model.id}",
        ]
        environment = dict.fromkeys(WAITS, str(NEVER_SECONDS * 1000)) | {
            "ANTHROPIC_BASE_URL": setting.model_url,
            "ANTHROPIC_API_KEY": DUMMY_KEY,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_DISABLE_NONSTREAMING_FALLBACK": "1",
            "CLAUDE_CODE_MAX_CONTEXT_TOKENS": str(model.context),
            "CLAUDE_CODE_MAX_RETRIES": str(model.retries),
        }
        if model.reasoning == "none":
            environment["MAX_THINKING_TOKENS"] = "0"
        elif model.reasoning:
            arguments.append(f"--effort={model.reasoning}")
        return Commands(arguments, [*arguments, "--continue"], environment)

    def amend(self, request: Json, model: Model) -> Json:
        if request.get("tools"):
            request["tools"] = [t for t in request["tools"] if t["name"].startswith(PREFIX)]
        limits = {"max_tokens": model.max_output, "temperature": model.temperature}
        if model.reasoning == "none":  # Claude Code leaves the field out, and some models think.
            request["thinking"] = {"type": "disabled"}
        return request | {name: value for name, value in limits.items() if value is not None}

    def read(self, events: list[Json]) -> Reply:
        kinds = {event["type"]: event for event in events}
        start, end = kinds["message_start"]["message"], kinds["message_delta"]
        counts = [*start.get("usage", {}).items(), *end.get("usage", {}).items()]
        usage = defaultdict(int, {name: count for name, count in counts if count})
        texts: dict[int, str] = defaultdict(str)
        for event in events:
            if event["type"] == "content_block_delta":
                delta = event["delta"]
                texts[event["index"]] += delta.get("text") or delta.get("partial_json") or ""
        blocks = {e["index"]: e["content_block"] for e in events if "content_block" in e}
        return Reply(
            "".join(texts[index] for index, block in blocks.items() if block["type"] == "text"),
            tuple(
                ToolCall(block["id"], block["name"].removeprefix(PREFIX), texts[index] or "{}")
                for index, block in blocks.items()
                if block["type"] == "tool_use"
            ),
            end["delta"].get("stop_reason") == "max_tokens",
            usage=Usage.of_call(
                sum(usage[name] for name in INPUT_COUNTS),
                usage["cache_read_input_tokens"],
                usage["output_tokens"],
            ),
        )
