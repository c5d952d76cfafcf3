"""The demo's processes and its stand-in for a phone, and one queue of all that they say."""

import json
import socket
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

from marvin_watch.base.errors import MarvinError
from marvin_watch.project.config import without_our_variables
from marvin_watch.successors import processes
from marvin_watch.system import native

PHONE = "phone"
_SECONDS_FOR_A_STEP = 45

Line = tuple[str, str]  # Who, and what.


class Stage(ExitStack):
    def __init__(self, root: Path, show: Callable[[str, str], None]) -> None:
        super().__init__()
        self._root, self._show = root, show
        self._lines: SimpleQueue[Line] = SimpleQueue()
        self._seen: list[Line] = []
        # Whatever our processes start inherits this, and must end before the folder is removed.
        self._mark = {"MARVIN_DEMO": str(root)}
        self.callback(processes.end_all, processes.Family(self._mark).members)

    def start(self, who: str, command: list[str]) -> subprocess.Popen[str]:
        process = subprocess.Popen(
            command,
            cwd=self._root,
            env=without_our_variables() | self._mark | {"no_proxy": "*"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            **native.DETACHED,
        )
        self.callback(process.wait)
        self.callback(process.kill)

        def relay() -> None:
            for line in process.stdout or ():
                self._lines.put((who, line.rstrip()))

        threading.Thread(target=relay, daemon=True).start()
        return process

    def open_phone(self) -> str | None:
        """An Apprise URL whose alerts show up here. None on a machine with no loopback."""
        lines = self._lines

        class Phone(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                alert = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                self.send_response(200)
                self.end_headers()
                lines.put((PHONE, f"{alert['title']}\n{alert['message']}"))

            def log_message(self, format: str, *args: Any) -> None:
                pass

        with suppress(OSError):
            server = self.enter_context(HTTPServer(("127.0.0.1", 0), Phone))
            socket.create_connection(("127.0.0.1", server.server_port)).close()
            threading.Thread(target=server.serve_forever, daemon=True).start()
            self.callback(server.shutdown)
            return f"json://127.0.0.1:{server.server_port}"
        return None

    def hear(self, who: str, words: str, step: str) -> None:
        self.until(lambda: any(speaker == who and words in line for speaker, line in self._seen), step)

    def until(self, happened: Callable[[], bool], step: str) -> None:
        """Show what is said until the step has happened."""
        give_up = time.monotonic() + _SECONDS_FOR_A_STEP
        while not happened():
            if time.monotonic() > give_up:
                raise MarvinError(f"The demo failed: {step} did not happen within {_SECONDS_FOR_A_STEP}s.")
            with suppress(Empty):
                self._seen.append(self._lines.get(timeout=0.05))
                self._show(*self._seen[-1])
