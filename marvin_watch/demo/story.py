"""The demo: an orchestrator is killed, and the real watcher does the rest."""

import json
import signal
import sys
import tempfile
import time
from pathlib import Path

from rich.console import Console
from rich.padding import Padding
from rich.panel import Panel
from rich.table import Column, Table
from rich.text import Text

from marvin_watch.base.errors import MarvinError
from marvin_watch.channel import folder
from marvin_watch.demo import actors
from marvin_watch.demo.actors import MARVIN_WATCH, ORCHESTRATOR, SUCCESSOR, WORKER
from marvin_watch.demo.stage import PHONE, Stage
from marvin_watch.project.example import toml
from marvin_watch.project.locate import Project
from marvin_watch.project.setup import set_up
from marvin_watch.project.trust import read_membership
from marvin_watch.system import native

WATCHER = "watcher"
_ACTOR = [sys.executable, "-m", actors.__name__]
_CONFIG = """\
agent = "{agent}"

[watch]
quiet_after = "7s"
grace = "1s"
settle = "0s"
sync_delay = "1s"

[alerts]
urls = {urls}

[[successor]]
name = "stand-in"
command = {command}
max_runtime = "1m"
"""
_COLOURS = {"alive": "green", "late": "yellow", "gone": "bold red", "starting": "cyan"}


class Narrator:
    def __init__(self) -> None:
        self.console = Console(highlight=False, markup=False, emoji=False)
        self.console.width = min(self.console.width, 100)
        self.alerts_from_log = False
        self._began = time.monotonic()

    def chapter(self, words: str) -> None:
        self.console.print(f"\n{words}", style="bold")

    def line(self, who: str, words: str, style: str = "") -> None:
        row = Table.grid(Column(width=7, style="dim"), Column(width=12, style="blue"), Column(style=style))
        row.add_row(f"{time.monotonic() - self._began:4.1f}s", who, Text(words))
        self.console.print(row)

    def box(self, title: str, words: str, colour: str) -> None:
        panel = Panel(Text(words.strip()), title=Text(title), title_align="left", border_style=colour)
        self.console.print(Padding(panel, (0, 0, 0, 7)))

    def show(self, who: str, words: str) -> None:
        if who == PHONE:
            self.box("alert, as delivered", words, "green" if "all clear" in words else "red")
        elif who == WATCHER and words.startswith("{"):
            event = json.loads(words)
            if event["event"] == "state":
                self.line(who, f"{event['state'].upper()}: {event['reason']}", _COLOURS.get(event["state"], ""))
            elif event["event"] == "alert" and self.alerts_from_log:
                self.show(PHONE, f"{event['title']}\n{event['body']}")
            elif event["event"] not in ("ready", "alert", "sent"):
                self.line(who, event.get("summary", event["text"]))
        else:
            self.line(who, words)


def play() -> None:
    narrator = Narrator()
    for number in filter(None, (signal.SIGTERM, native.RELOAD_SIGNAL)):  # Its processes must end with it.
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    with tempfile.TemporaryDirectory(prefix="marvin-watch-demo-") as temporary:
        root = Path(temporary, "shop").resolve()
        root.mkdir()
        for agent in (ORCHESTRATOR, WORKER, SUCCESSOR):
            project, _ = set_up(root, agent)
        worker = read_membership(project).roster[WORKER]
        folder.write(project.channel, worker._replace(role="worker"))
        with Stage(root, narrator.show) as stage:
            _act(project, stage, narrator)
    narrator.chapter("The work goes on. To watch a real project: marvin-watch init")


def _act(project: Project, stage: Stage, narrator: Narrator) -> None:
    phone = stage.open_phone()
    narrator.alerts_from_log = phone is None
    alerts_at = PHONE if phone else WATCHER
    config = _CONFIG.format(agent=SUCCESSOR, urls=toml([phone] if phone else []), command=toml([*_ACTOR, SUCCESSOR]))
    project.home.config.write_text(config, encoding="utf-8")

    narrator.chapter("1. A fleet is at work. The quiet window is 7 seconds here, not 30 minutes.")
    stage.start(WATCHER, [*MARVIN_WATCH, "watch", "--json"])
    stage.hear(WATCHER, '"state": "vacant"', "the watcher's start")
    stage.start(WORKER, [*_ACTOR, WORKER])
    orchestrator = stage.start(ORCHESTRATOR, [*_ACTOR, ORCHESTRATOR])
    stage.hear(ORCHESTRATOR, "updates the brief", "the orchestrator's work")

    narrator.chapter("2. The orchestrator is killed. It gets no chance to write a handoff.")
    orchestrator.kill()
    stage.hear(WATCHER, '"state": "gone"', "the verdict")
    stage.hear(alerts_at, f"{ORCHESTRATOR} is gone", "the alert")

    received = project.root / actors.HANDOFF_COPY
    stage.until(lambda: received.exists() and received.stat().st_size > 0, "the successor's start")
    narrator.chapter("3. The successor starts, with instructions and this on its standard input.")
    handoff = received.read_text(encoding="utf-8")
    if actors.CONSTRAINT not in handoff:
        raise MarvinError("The demo failed: the handoff lacks the brief.")
    narrator.box("handoff", handoff[handoff.index("# Marvin") :].replace("\n\n", "\n"), "cyan")

    narrator.chapter("4. It confirms by writing the brief, and carries on.")
    stage.hear(WATCHER, '"event": "confirmed"', "the confirmation")
    tasks = project.channel / "tasks"
    stage.until((tasks / "t-02" / "review.001.json").exists, "the successor's review")
    narrator.line(SUCCESSOR, "reviews t-02 and accepts it")
    stage.until((tasks / actors.LAST_ORDER / "order.json").exists, "the successor's order")
    narrator.line(SUCCESSOR, f"orders {actors.LAST_ORDER}: Write the release note")
    stage.hear(alerts_at, "all clear", "the all-clear")
