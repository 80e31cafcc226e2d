"""A scripted stand-in for a language model that streams, as Codex and Claude Code need."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.endpoint import KEY, Raw, call, error

INPUT, CACHED, OUTPUT = 1000, 400, 20


class Streams(ThreadingHTTPServer):
    """Plays `script`, and then `default` for ever. An entry may be a function of the request.
    A tool whose name starts with "!" is called as one of the harness's own."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script, self.default, self.requests = [], call("cma_es", allowance=7), []
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def respond(self, path, key, request):
        self.requests.append(request)
        if key != KEY:
            return error(401, f"Incorrect API key provided: {key}")
        if request["model"] == "missing":
            return error(404, "The model does not exist")
        turn = self.script.pop(0) if self.script else self.default
        turn = turn(request) if callable(turn) else turn
        if isinstance(turn, Raw):
            return turn
        form = {"/v1/responses": _responses, "/v1/messages": _messages}[path]
        events = form(turn, f"r{len(self.requests)}")
        body = "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in events)
        return Raw(200, body, {"Content-Type": "text/event-stream"})


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        [key] = [*self.headers.get_all("x-api-key", ()), *self.headers.get_all("Authorization", ())]
        key = key.removeprefix("Bearer ")
        answer = self.server.respond(self.path.partition("?")[0], key, request)
        body = (answer.body if isinstance(answer.body, str) else json.dumps(answer.body)).encode()
        with suppress(ConnectionError):
            self.send_response(answer.status)
            usual = {"Content-Type": "application/json", "Content-Length": len(body)}
            for name, value in (usual | answer.headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *_):
        pass


def _responses(turn, id):
    said = {"type": "output_text", "text": turn.text}
    items = [{"type": "message", "role": "assistant", "content": [said]}] if turn.text else []
    for k, (name, arguments) in enumerate(turn.calls):
        tool = {"name": name[1:]} if "!" in name else {"name": name, "namespace": "mcp__nextprobe"}
        made = {"call_id": f"{id}_{k}", "arguments": json.dumps(arguments)}
        items.append({"type": "function_call", **tool, **made})
    usage = {"input_tokens": INPUT, "output_tokens": OUTPUT, "total_tokens": INPUT + OUTPUT}
    usage["input_tokens_details"] = {"cached_tokens": CACHED}
    yield {"type": "response.created", "response": {"id": id}}
    for item in items:
        yield {"type": "response.output_item.done", "item": item}
    yield {"type": "response.completed", "response": {"id": id, "usage": usage}}


def _messages(turn, id):
    blocks = [({"type": "text", "text": ""}, "text_delta", "text", turn.text)] * bool(turn.text)
    for k, (name, arguments) in enumerate(turn.calls):
        tool = name[1:] if "!" in name else f"mcp__nextprobe__{name}"
        block = {"type": "tool_use", "id": f"{id}_{k}", "name": tool, "input": {}}
        blocks.append((block, "input_json_delta", "partial_json", json.dumps(arguments)))
    usage = {"input_tokens": INPUT - CACHED, "cache_read_input_tokens": CACHED, "output_tokens": 1}
    message = {"id": id, "type": "message", "role": "assistant", "model": "scripted", "content": []}
    yield {"type": "message_start", "message": message | {"usage": usage}}
    for index, (block, kind, field, text) in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        for part in (text[:3], text[3:]):
            delta = {"type": kind, field: part}
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    reason = {"stop_reason": "tool_use" if turn.calls else "end_turn"}
    yield {"type": "message_delta", "delta": reason, "usage": {"output_tokens": OUTPUT}}
    yield {"type": "message_stop"}
