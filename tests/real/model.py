"""A mock model server that plays a script in Anthropic's, OpenAI's or Google's streaming protocol."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple
from uuid import uuid4

Json = dict[str, Any]


class Run(NamedTuple):
    """The model calls the agent's shell tool."""

    command: str


class Call(NamedTuple):
    """The model calls any tool, by the agent's own name for it."""

    tool: str
    arguments: Json


class Say(NamedTuple):
    """The model ends its turn."""

    text: str


class Refuse(NamedTuple):
    """The server answers with an HTTP error."""

    status: int
    body: Json
    headers: dict[str, str] | None = None


Step = Run | Call | Say | Refuse


class Model(ThreadingHTTPServer):
    """Each request takes the next step of `script`. A refusal stays, and an empty script says "Done"."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script: list[Step] = []
        self.requests: list[Json] = []

    def heard(self, text: str) -> bool:
        """Whether the agent sent this text, in a prompt or as a tool's result."""
        return any(json.dumps(text)[1:-1] in json.dumps(request) for request in self.requests)

    def answer(self, request: Json) -> Step:
        self.requests.append(request)
        # A request without tools is a side errand, such as naming the session.
        if not request.get("tools") or not self.script:
            return Say("Done")
        return self.script[0] if isinstance(self.script[0], Refuse) else self.script.pop(0)


@contextmanager
def serving() -> Iterator[Model]:
    with Model() as model:
        threading.Thread(target=model.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield model
        finally:
            model.shutdown()


class _Handler(BaseHTTPRequestHandler):
    server: Model

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        speak = next((speak for route, speak in _ROUTES.items() if self._route().endswith(route)), None)
        step = self.server.answer(request) if speak else Refuse(404, {})
        if isinstance(step, Refuse):
            self._send(step.status, "application/json", json.dumps(step.body), step.headers or {})
        elif speak:
            self._send(200, "text/event-stream", "".join(map(_frame, speak(step, request))), {})

    def _route(self) -> str:
        return self.path.partition("?")[0]

    def _send(self, status: int, kind: str, text: str, headers: dict[str, str]) -> None:
        body = text.encode()
        self.send_response(status)
        for name, value in {"content-type": kind, "content-length": str(len(body)), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """Quiet: `Model.requests` has what a test needs."""


def _frame(event: Json) -> str:
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n"


def _anthropic(step: Run | Call | Say, request: Json) -> list[Json]:
    if isinstance(step, Run):
        shell = next(tool["name"] for tool in request["tools"] if tool["name"].lower() == "bash")
        step = Call(shell, {"command": step.command, "description": "Run it"})
    if isinstance(step, Call):
        block: Json = {"type": "tool_use", "id": f"toolu_{uuid4().hex}", "name": step.tool, "input": {}}
        delta, stop = {"type": "input_json_delta", "partial_json": json.dumps(step.arguments)}, "tool_use"
    else:
        block = {"type": "text", "text": ""}
        delta, stop = {"type": "text_delta", "text": step.text}, "end_turn"
    message = {"id": f"msg_{uuid4().hex}", "type": "message", "role": "assistant", "content": []}
    usage = {"input_tokens": 100, "output_tokens": 5}
    return [
        {"type": "message_start", "message": {**message, "model": request["model"], "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage},
        {"type": "message_stop"},
    ]


def _openai(step: Run | Call | Say, request: Json) -> list[Json]:
    name = uuid4().hex
    if isinstance(step, Run):
        step = Call("exec_command", {"cmd": step.command})
    if isinstance(step, Call):
        arguments = json.dumps(step.arguments)
        item: Json = {"type": "function_call", "call_id": name, "name": step.tool, "arguments": arguments}
    else:
        content = [{"type": "output_text", "text": step.text}]
        item = {"type": "message", "role": "assistant", "id": name, "content": content}
    usage = {"input_tokens": 100, "output_tokens": 5, "total_tokens": 105}
    return [
        {"type": "response.created", "response": {"id": name}},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": name, "usage": usage}},
    ]


def _google(step: Run | Call | Say, request: Json) -> list[Json]:
    if isinstance(step, Run):
        step = Call("run_shell_command", {"command": step.command})
    if isinstance(step, Call):
        part: Json = {"functionCall": {"name": step.tool, "args": step.arguments}}
    else:
        part = {"text": step.text}
    return [{"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}]


_ROUTES = {"/messages": _anthropic, "/responses": _openai, ":streamGenerateContent": _google}
