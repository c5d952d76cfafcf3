"""The demo's folder, its processes and its stand-in for a phone, and all that they say."""

import json
import os
import re
import signal
import site
import socket
import subprocess
import threading
import time
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import TCPServer
from tempfile import TemporaryDirectory
from typing import Any, Self

from marvin_watch.base.errors import MarvinError
from marvin_watch.successors.environment import among
from marvin_watch.system import native, process_tree

PHONE = "phone"
_SECONDS_FOR_A_STEP = 90
_LINES_IN_AN_ERROR = 8
# What Python and git need to start. The user's other variables could point us at a real project, or change git.
_INHERITED = (
    *("PATH", "PYTHONPATH", "PYTHONHOME", "PYTHONDONTWRITEBYTECODE", "PYTHONPYCACHEPREFIX", "PYTHONNOUSERSITE"),
    *("LD_LIBRARY_PATH", "DYLD_*", "DEVELOPER_DIR", "GIT_EXEC_PATH", "TZ", "LANG", "LC_*"),
    *("SYSTEMROOT", "COMSPEC", "PATHEXT", "WINE*"),
)
_SIGNALS = tuple(filter(None, (signal.SIGINT, signal.SIGTERM, native.RELOAD_SIGNAL)))


class Stage(ExitStack):
    """However it is left, its processes end and its folder is removed."""

    def __enter__(self) -> Self:
        for number in _SIGNALS:
            self.callback(signal.signal, number, signal.signal(number, _leave))
        home = Path(self.enter_context(TemporaryDirectory(prefix="marvin-watch-demo-"))).resolve()
        self.root = home / "shop"
        self.root.mkdir()
        self._said: list[tuple[str, str]] = []  # Who, and what.
        # Whatever our processes start inherits this, and must end before the folder is removed.
        mark = {"MARVIN_DEMO": str(home)}
        self.callback(process_tree.end_all, process_tree.Family(mark).members)
        self._env = {
            **{name: value for name, value in os.environ.items() if among(name, _INHERITED)},
            **dict.fromkeys(("HOME", "USERPROFILE", "TMPDIR", "TEMP"), str(home)),
            **dict.fromkeys(("GIT_CONFIG_NOSYSTEM", "GIT_ATTR_NOSYSTEM", "PYTHONUTF8"), "1"),
            "PYTHONUSERBASE": site.getuserbase(),
            "MARVIN_WATCH_PROJECT": str(self.root),
            "no_proxy": "*",
            **mark,
        }
        return self

    def __exit__(self, *error: Any) -> bool | None:
        _ignore_signals()
        return super().__exit__(*error)

    def run(self, *command: str) -> str:
        """What it printed."""
        process = self._open(command)
        try:
            printed = process.communicate(timeout=_SECONDS_FOR_A_STEP)[0]
        except subprocess.TimeoutExpired:
            printed = "It did not end."
        if process.returncode != 0:
            raise MarvinError(f"The demo failed at `{' '.join(command)}`:\n{printed.strip()}")
        return printed

    def start(self, who: str, *command: str) -> subprocess.Popen[str]:
        process = self._open(command)

        def relay() -> None:
            for line in process.stdout or ():
                self._said.append((who, line.rstrip()))

        threading.Thread(target=relay, daemon=True).start()
        return process

    def _open(self, command: tuple[str, ...]) -> subprocess.Popen[str]:
        process = subprocess.Popen(
            command,
            cwd=self.root,
            env=self._env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            **native.DETACHED,
        )
        self.callback(process.wait)
        self.callback(process.kill)
        return process

    def open_phone(self) -> str | None:
        """An Apprise URL whose alerts are heard here. None on a machine with no loopback."""
        said = self._said

        class Phone(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                alert = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                self.send_response(200)
                self.end_headers()
                said.append((PHONE, json.dumps({"title": alert["title"], "body": alert["message"]})))

            def log_message(self, format: str, *args: Any) -> None:
                pass

        with suppress(OSError):
            server = self.enter_context(TCPServer(("127.0.0.1", 0), Phone))  # HTTPServer would look its name up.
            port = server.server_address[1]
            socket.create_connection(("127.0.0.1", port)).close()
            threading.Thread(target=server.serve_forever, daemon=True).start()
            self.callback(server.shutdown)
            return f"json://127.0.0.1:{port}"
        return None

    def hear(self, who: str, pattern: str, step: str) -> str:
        """Waits for that speaker's first line with the pattern in it."""
        give_up = time.monotonic() + _SECONDS_FOR_A_STEP
        while not (lines := [line for speaker, line in self._said if speaker == who and re.search(pattern, line)]):
            if time.monotonic() > give_up:
                last = "".join(f"\n{speaker}: {line}" for speaker, line in self._said[-_LINES_IN_AN_ERROR:])
                raise MarvinError(f"The demo failed: {step} did not happen within {_SECONDS_FOR_A_STEP}s.{last}")
            time.sleep(0.05)
        return lines[0]


def _leave(number: int, _: object) -> None:
    _ignore_signals()
    raise SystemExit(128 + number)


def _ignore_signals() -> None:
    """A second Ctrl-C must not cut the cleaning short."""
    for number in _SIGNALS:
        signal.signal(number, signal.SIG_IGN)
