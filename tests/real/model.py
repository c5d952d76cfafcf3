"""A mock model server that plays a script in Anthropic's, OpenAI's or Google's streaming protocol."""

import json
import shlex
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple
from uuid import uuid4

Json = dict[str, Any]


class Run(NamedTuple):
    """The model calls the agent's shell tool."""

    command: str


class Read(NamedTuple):
    """The model reads a file, by its full path, with the agent's own tool. Some agents replace no unread file."""

    path: str


class Write(NamedTuple):
    """The model writes a whole file, by its full path, with the agent's own tool."""

    path: str
    text: str


class Call(NamedTuple):
    """The model calls any tool, by the agent's own name for it."""

    tool: str
    arguments: Json | str  # Text is for the free-form tools of current Codex models.


class Say(NamedTuple):
    """The model ends its turn."""

    text: str


class Refuse(NamedTuple):
    """The server answers with an HTTP error or, with status 200, with a stream whose only event is the body."""

    status: int
    body: Json
    headers: dict[str, str] | None = None


Answer = Run | Read | Write | Call | Say
Step = Answer | Refuse


def has_tools(request: Json) -> bool:
    """A request without tools is a side errand, such as naming the session."""
    return bool(request.get("tools")) or _calls_from_javascript(request)


def _calls_from_javascript(request: Json) -> bool:
    """Current Codex models are sent no `tools`. An input item offers `exec`, whose script calls the others."""
    offers = (item for item in request.get("input", ()) if item.get("type") == "additional_tools")
    return any("exec_command(args" in json.dumps(offer) for offer in offers)  # A side errand has `exec`, but no shell.


OPENAI_USAGE = {"input_tokens": 100, "output_tokens": 5, "total_tokens": 105}


class Model(ThreadingHTTPServer):
    """Each request takes the next step of `script`. A refusal stays, and an empty script says "Done"."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script: list[Step] = []
        self.requests: list[Json] = []
        self.headers: dict[str, str] = {}  # Sent with every answer.

    def heard(self, text: str) -> bool:
        """Whether the agent sent this text, in a prompt or as a tool's result."""
        return any(json.dumps(text)[1:-1] in json.dumps(request) for request in self.requests)

    def answer(self, request: Json) -> Step:
        self.requests.append(request)
        if not has_tools(request) or not self.script:
            return Say("Done")
        return self.script[0] if isinstance(self.script[0], Refuse) else self.script.pop(0)


@contextmanager
def serving(model: Model | None = None) -> Iterator[Model]:
    with model or Model() as model:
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
        if isinstance(step, Refuse) and step.status == 200:
            self._send(200, "text/event-stream", _frame(step.body), {})
        elif isinstance(step, Refuse):
            self._send(step.status, "application/json", json.dumps(step.body), step.headers or {})
        elif speak:
            self._send(200, "text/event-stream", "".join(map(_frame, speak(step, request))), self.server.headers)

    def _route(self) -> str:
        return self.path.partition("?")[0]

    def _send(self, status: int, kind: str, text: str, headers: dict[str, str]) -> None:
        body = text.encode()
        self.send_response(status)
        for name, value in {"content-type": kind, "content-length": str(len(body)), **headers}.items():
            self.send_header(name, value)
        with suppress(ConnectionError):  # The agent was killed while it waited.
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """Quiet: `Model.requests` has what a test needs."""


def _frame(event: Json) -> str:
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n"


def _anthropic(step: Answer, request: Json) -> list[Json]:
    # Claude Code and opencode have the same tools, spelled differently.
    is_claude = any(tool["name"][0].isupper() for tool in request.get("tools", ()))
    spelled, path = (str.title, "file_path") if is_claude else (str.lower, "filePath")
    match step:
        case Run():
            step = Call(spelled("bash"), {"command": step.command, "description": "Run it"})
        case Read():
            step = Call(spelled("read"), {path: step.path})
        case Write():
            step = Call(spelled("write"), {path: step.path, "content": step.text})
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


def _openai(step: Answer, request: Json) -> list[Json]:
    name = uuid4().hex
    match step:
        case Run():
            step = Call("exec_command", {"cmd": step.command, "yield_time_ms": 30_000})
        case Read():
            step = Call("exec_command", {"cmd": f"cat {shlex.quote(step.path)}"})
        case Write():
            lines = "".join(f"+{line}\n" for line in step.text.splitlines())
            step = Call("apply_patch", f"*** Begin Patch\n*** Add File: {step.path}\n{lines}*** End Patch\n")
    if isinstance(step, Call) and _calls_from_javascript(request):
        script = f"text(await tools.{step.tool}({json.dumps(step.arguments)}))"
        item: Json = {"type": "custom_tool_call", "call_id": name, "namespace": "functions", "name": "exec"}
        item["input"] = script
    elif isinstance(step, Call):
        item = {"type": "function_call", "call_id": name, "name": step.tool, "arguments": json.dumps(step.arguments)}
    else:
        content = [{"type": "output_text", "text": step.text}]
        item = {"type": "message", "role": "assistant", "id": name, "content": content}
    return [
        {"type": "response.created", "response": {"id": name}},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": name, "usage": OPENAI_USAGE}},
    ]


def _google(step: Answer, request: Json) -> list[Json]:
    match step:
        case Run():
            step = Call("run_shell_command", {"command": step.command})
        case Read():
            step = Call("read_file", {"file_path": step.path})
        case Write():
            step = Call("write_file", {"file_path": step.path, "content": step.text})
    if isinstance(step, Call):
        part: Json = {"functionCall": {"name": step.tool, "args": step.arguments}}
    else:
        part = {"text": step.text}
    usage = {"promptTokenCount": 100, "candidatesTokenCount": 5, "totalTokenCount": 105}
    return [
        {
            "candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}],
            "usageMetadata": usage,
        }
    ]


_ROUTES = {"/messages": _anthropic, "/responses": _openai, ":streamGenerateContent": _google}
