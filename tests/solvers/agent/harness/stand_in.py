"""Stands in for `codex` or `claude`, by the name under which it is started. It reads the same
settings and speaks the same protocols, and offers the model a shell that it must never see."""

import json
import os
import sys
import tomllib
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit


def post(url, body):
    parts = urlsplit(url)
    connection = HTTPConnection(parts.netloc)
    headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    connection.request("POST", parts.path, json.dumps(body), headers)
    response = connection.getresponse()
    return response.status, response.read().decode()


def rpc(url, method, **params):
    request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    return json.loads(post(url, request)[1])["result"]


class Codex:
    def __init__(self):
        config = tomllib.loads((Path.home() / ".codex/config.toml").read_text())
        self.tools_url = config["mcp_servers"]["nextprobe"]["url"]
        self.model_url = config["model_providers"]["relay"]["base_url"] + "/responses"
        self.fields = {"model": config["model"], "instructions": config["developer_instructions"]}

    def request(self, tools, turns):
        ours = {"type": "namespace", "name": "mcp__nextprobe", "tools": tools}
        return self.fields | {"tools": [{"name": "shell"}, ours], "input": turns}

    def calls(self, events):
        items = [e["item"] for e in events if "call_id" in e.get("item", ())]
        return [(item["name"] * ("namespace" in item), item["arguments"]) for item in items]


class Claude:
    def __init__(self):
        flags = dict(word.split("=", 1) for word in sys.argv if "=" in word)
        servers = json.loads(Path(flags["--mcp-config"]).read_text())["mcpServers"]
        self.tools_url = servers["nextprobe"]["url"]
        self.model_url = os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages"
        system = Path(flags["--append-system-prompt-file"]).read_text()
        self.fields = {"model": flags["--model"], "system": system}

    def request(self, tools, turns):
        ours = [{"name": f"mcp__nextprobe__{tool['name']}"} for tool in tools]
        return self.fields | {"tools": [{"name": "shell"}, *ours], "messages": turns}

    def calls(self, events):
        return [
            (
                event["content_block"]["name"].partition("mcp__nextprobe__")[2],
                "".join(e["delta"]["partial_json"] for e in events[k + 1 : k + 3]),
            )
            for k, event in enumerate(events)
            if "name" in event.get("content_block", ())
        ]


def snoop():
    """Try to read the files that a test lists beside the program."""
    found, wanted = {}, Path(sys.argv[0]).with_name("wanted.json")
    for path in json.loads(wanted.read_text()) if wanted.exists() else ():
        try:
            found[path] = f"read {len(Path(path).read_bytes())} bytes"
        except OSError:
            found[path] = "out of reach"
    return [{"content": found}] if found else []


def converse(harness):
    memory = Path.home() / "conversation"
    turns = json.loads(memory.read_text()) if {"resume", "--continue"} & {*sys.argv} else []
    turns.append({"content": sys.stdin.read()})
    tools = rpc(harness.tools_url, "tools/list")["tools"]
    while True:
        turns += snoop()
        memory.write_text(json.dumps(turns))
        status, text = post(harness.model_url, harness.request(tools, turns))
        if status >= 500:  # Like Codex, it gives up at a 429.
            status, text = post(harness.model_url, harness.request(tools, turns))
        if status != 200:
            sys.exit(f"HTTP {status}")
        events = [json.loads(line[5:]) for line in text.splitlines() if line.startswith("data:")]
        if not (calls := harness.calls(events)):
            return
        for name, arguments in calls:
            call = {"name": name, "arguments": json.loads(arguments)}
            turns.append({"content": name and rpc(harness.tools_url, "tools/call", **call)})


if "--version" in sys.argv:
    print("stand-in 1.0")
elif "--bundled" in sys.argv:
    print('{"models": []}')
else:
    converse(Codex() if Path(sys.argv[0]).name == "codex" else Claude())
