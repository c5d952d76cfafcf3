"""The demo: an agent is killed after a decision in chat, and the real product does the rest."""

import json
import os
import re
import shutil
import signal
import site
import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import TCPServer
from tempfile import TemporaryDirectory
from typing import Any, Self

import psutil
from rich.console import Console
from rich.padding import Padding
from rich.panel import Panel
from rich.table import Column, Table
from rich.text import Text

from marvin_watch import agents
from marvin_watch.agents.interface import toml
from marvin_watch.base.errors import MarvinError
from marvin_watch.project.home import HOME, Home
from marvin_watch.setup import demo_actors
from marvin_watch.setup.demo_actors import FIRST, IMITATED, MARVIN_WATCH, PROGRAM, SUCCESSOR
from marvin_watch.successors.environment import among
from marvin_watch.successors.run_folder import RunFolder
from marvin_watch.system import native, process_tree

_WIDEST, _MARGIN = 100, 3
_SECONDS_TO_READ = 2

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

WATCHER, MACHINE = "watcher", "laptop"
TASK = "Export the orders as CSV, and commit it."
CHOICE = "go with 2"

_ACTOR = [sys.executable, "-m", demo_actors.__name__]
_ORDERS = 'ORDERS = [("tea", "4,50"), ("towel", "42,00")]\n'
_YOUR_EDIT = 'ORDERS += [("mug", "7,20")]  # Trying this out.\n'
_CHECK = """\
import subprocess, sys

if not subprocess.check_output([sys.executable, "-B", "export.py"]).startswith(b"item"):
    sys.exit("test_export: the first line must be a header.")
"""
_AS_ASKED = "item;price\ntea;4,50\ntowel;42,00\nmug;7,20\n"
_CONFIG = """\
agent = "{machine}"

[check]
command = {check}

[alerts]
urls = {urls}

[[successor]]
name = "{successor}"
agent = "{successor}"
command = {command}
max_runtime = "2m"
"""


# How the demo looks.


class Narrator:
    def __init__(self, console: Console) -> None:
        self._console = console
        console.width = min(console.width, _WIDEST)
        self._read_by = 0.0

    def say(self, words: str, style: str = "") -> None:
        self._console.print(Text(words, style))
        self._give_time()

    def chapter(self, words: str) -> None:
        time.sleep(max(self._read_by - time.monotonic(), 0))
        self.say(f"\n{words}", "bold")

    def line(self, who: str, words: str, style: str = "") -> None:
        row = Table.grid(Column(width=13, style="cyan"), Column(style=style, overflow="fold"))
        row.add_row(who, Text(words.strip()))
        self._indented(row)

    def box(self, title: str, words: str, colour: str, stressed: tuple[str, ...] = ()) -> None:
        text = Text(words.strip())
        text.highlight_words(stressed, "bold yellow")
        self._indented(Panel(text, title=Text(title), title_align="left", border_style=colour))

    def _indented(self, drawing: Table | Panel) -> None:
        self._console.print(Padding(drawing, (0, 0, 0, _MARGIN), expand=False))
        self._give_time()

    def _give_time(self) -> None:
        """Only the telling waits for the reader, and only on a terminal."""
        self._read_by = time.monotonic() + (_SECONDS_TO_READ if self._console.is_terminal else 0)


# The demo's folder, its processes and its stand-in for a phone, and all that they say.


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


def play(console: Console | None = None) -> None:
    narrator, with_git = Narrator(console or Console()), bool(shutil.which("git"))
    narrator.say(
        "The two agents here are stand-ins: scripts that need no account and no network. The first calls "
        f"its hooks as {agents.named(IMITATED).title} does. All else is the real marvin-watch, in a temporary "
        + ("git repository." if with_git else "folder. git is not installed, so the commit is left out.")
    )
    with Stage() as stage:
        night = _Night(stage, narrator, with_git)
        night.give_the_task()
        night.kill_the_agent()
        night.show_the_handoff()
        night.check_the_work()
        night.show_the_report()
        night.show_your_edit()
    narrator.say("\nTo watch a real project, run `marvin-watch init` in its folder.", "bold")


class _Night:
    def __init__(self, stage: Stage, narrator: Narrator, with_git: bool) -> None:
        self._stage, self._narrator, self._home = stage, narrator, Home(stage.root / HOME)
        self._with_git, self._phone = with_git, stage.open_phone()
        self._make_the_project()
        stage.start(WATCHER, *MARVIN_WATCH, "watch", "--json")
        self._event("ready", "the watcher's start")
        self._run = stage.start(FIRST, *MARVIN_WATCH, "run", "--", *_ACTOR, FIRST)

    def _make_the_project(self) -> None:
        run = self._stage.run
        (self._stage.root / "orders.py").write_text(_ORDERS, encoding="utf-8")
        (self._stage.root / "test_export.py").write_text(_CHECK, encoding="utf-8")
        if self._with_git:
            run("git", "init", "--template=")
            run("git", "config", "user.name", "Stand-in")
            run("git", "config", "user.email", "stand-in@example.org")
            run("git", "add", ".")
            run("git", "commit", "-m", "Keep the orders")
        (self._stage.root / "orders.py").write_text(_ORDERS + _YOUR_EDIT, encoding="utf-8")
        for name in (MACHINE, SUCCESSOR):
            run(*MARVIN_WATCH, "init", "--agent", name)
        urls, command = toml([self._phone] if self._phone else []), toml([*_ACTOR, SUCCESSOR])
        check = toml([sys.executable, "test_export.py"])
        config = _CONFIG.format(machine=MACHINE, successor=SUCCESSOR, urls=urls, command=command, check=check)
        self._home.config.write_text(config, encoding="utf-8")

    def give_the_task(self) -> None:
        self._narrator.chapter("1. In the evening you give your agent a task, and decide one thing in the chat.")
        for prompt, reply in ((TASK, "two ways"), (CHOICE, "half written")):
            self._narrator.line("you", prompt, "yellow")
            print(prompt, file=self._run.stdin, flush=True)
            self._narrator.line(FIRST, self._stage.hear(FIRST, reply, "the agent's reply"))

    def kill_the_agent(self) -> None:
        self._narrator.chapter("2. The agent is killed. It has written nothing down, and gets no last word.")
        family = psutil.Process(self._run.pid).children(recursive=True)
        # The innermost: on Windows, Python is started by a launcher.
        [process for process in family if process.cmdline()[-2:] == [_ACTOR[-1], FIRST]][-1].kill()
        alert = self._alert("is gone")
        self._narrator.box("the alert on your phone", f"{alert['title']}\n{alert['body']}", "red", (alert["title"],))

    def show_the_handoff(self) -> None:
        run = self._event("ended", "the successor's work")["run"]
        self._narrator.chapter("3. marvin-watch starts a successor, which knows only the handoff that it is given.")
        handoff = RunFolder(self._home, run).handoff.read_text(encoding="utf-8")
        headings = "Objective|What else the human said|Working tree"
        sections = re.findall(rf"(?ms)^## (?:{headings}).*?(?=^## )", handoff)
        shown = re.sub(r"\n+", "\n", "".join(sections))
        self._narrator.box("from the handoff", shown, "cyan", (CHOICE, PROGRAM))

    def check_the_work(self) -> None:
        ended, run = self._event("ended", "the successor's work"), self._stage.run
        if not ended.get("finished"):
            why = ended["last_reply"] or ended["text"]
            raise MarvinError(f"The demo failed: the successor did not finish. {why}")
        self._narrator.chapter("4. The successor says that it is done. Your check disagrees, so it mends the work.")
        refusal = (self._stage.root.parent / demo_actors.REFUSAL).read_text(encoding="utf-8")
        said = refusal.replace(sys.executable, "python").strip()
        self._narrator.box("marvin-watch done", said, "red", ("Not done",))
        self._narrator.line(SUCCESSOR, ended["last_reply"])
        exported = run(sys.executable, "-B", PROGRAM)
        if exported != _AS_ASKED:
            raise MarvinError(f"The demo failed: {PROGRAM} does not print what was asked for.\n{exported}")
        self._narrator.line("it prints", exported)
        if self._with_git:
            self._narrator.line("git log -1", run("git", "log", "-1", "--oneline"))
        for words in ("all clear", "finished"):
            self._narrator.line("your phone", self._alert(words)["title"], "green")

    def show_the_report(self) -> None:
        report = self._stage.run(*MARVIN_WATCH, "report")
        self._narrator.chapter("5. In the morning, one page says what happened.")
        self._narrator.box("marvin-watch report", report, "green", (report.partition("\n")[0],))

    def show_your_edit(self) -> None:
        left = self._stage.run("git", "status", "--short") if self._with_git else " M orders.py\n"
        if left != " M orders.py\n" or _YOUR_EDIT not in (self._stage.root / "orders.py").read_text(encoding="utf-8"):
            raise MarvinError(f"The demo failed: your own edit is not as you left it.\n{left}")
        self._narrator.chapter("6. The edit that you had not committed is still there, as you left it.")
        self._narrator.line("orders.py", _YOUR_EDIT)

    def _event(self, name: str, step: str) -> Any:
        return json.loads(self._stage.hear(WATCHER, f'"event": "{name}"', step))

    def _alert(self, words: str) -> Any:
        """As it was delivered or, with no loopback, as the watcher logged it."""
        speaker = PHONE if self._phone else WATCHER
        return json.loads(self._stage.hear(speaker, f'"title": "[^"]*{words}', f'the alert "{words}"'))
