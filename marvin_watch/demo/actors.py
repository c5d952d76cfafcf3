"""The demo's agents. Each is a real process that follows a script where a real one would ask a model."""

import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from marvin_watch.channel import folder
from marvin_watch.channel.records.tasks import Claim, Order, Result, Review
from marvin_watch.project.keys import read_signer
from marvin_watch.project.locate import find_project

MARVIN_WATCH = [sys.executable, "-m", "marvin_watch"]
ORCHESTRATOR, WORKER, SUCCESSOR = "day-shift", "worker", "night-shift"
HANDOFF_COPY, LAST_ORDER = "handoff-as-received.md", "t-03"
CONSTRAINT = "No schema changes."
_SECONDS_OF_WORK = 3


class Actor:
    def __init__(self, name: str) -> None:
        self.name, self.project = name, find_project()
        self._signer = read_signer(self.project, name)
        self.tasks = self.project.channel / "tasks"

    def say(self, words: str) -> None:
        print(words, flush=True)

    def write(self, record: Any) -> None:
        folder.write(self.project.channel, self._signer.sign(record))

    def brief(self, *words: str) -> None:
        subprocess.run([*MARVIN_WATCH, "brief", "--agent", self.name, *words], check=True, stdout=subprocess.DEVNULL)

    def order(self, task: str, text: str) -> None:
        self.write(
            Order(task, "shop", self.name, created_at=time.time_ns(), payload={"task": text}, requires_review=True)
        )
        self.say(f"orders {task}: {text}")

    def accept(self, task: str) -> None:
        while not (self.tasks / task / f"result.{WORKER}.001.json").exists():
            time.sleep(0.1)
        self.write(Review(task, 1, self.name, time.time_ns(), accepted=True))
        self.say(f"reviews {task} and accepts it")


def orchestrate() -> None:
    me = Actor(ORCHESTRATOR)
    me.brief("--objective", "Ship the CSV export", "--constraints", CONSTRAINT, "--next", "Order the export endpoint.")
    me.say("writes the brief")
    me.order("t-01", "Write the export endpoint")
    me.accept("t-01")
    me.order("t-02", "Add the download button")
    me.brief(
        *("--in-flight", "t-02: the download button."),
        *("--rejected", "Streaming: the proxy buffers it anyway."),
        *("--waiting-on-human", "May the export include e-mail addresses?"),
        *("--next", "Review t-02, then order the release note."),
    )
    me.say("updates the brief")
    time.sleep(60)


def work() -> None:
    me = Actor(WORKER)
    for task in ("t-01", "t-02"):
        while not (me.tasks / task / "order.json").exists():
            time.sleep(0.1)
        folder.write(me.project.channel, Claim(task, me.name, time.time_ns()))
        time.sleep(_SECONDS_OF_WORK)
        me.write(Result(task, me.name, 1, time.time_ns(), {"output": "Done."}))
        me.say(f"hands in {task}")


def succeed() -> None:
    """It knows only what standard input tells it."""
    me, handoff = Actor(SUCCESSOR), sys.stdin.buffer.read()
    Path(HANDOFF_COPY).write_bytes(handoff)
    time.sleep(_SECONDS_OF_WORK)
    me.brief("--next", "Review what waits, then order the release note.")
    for line in handoff.decode().splitlines():
        if line.startswith("- t-") and "awaiting_review" in line:
            me.accept(line.split()[1])
    me.order(LAST_ORDER, "Write the release note")
    me.brief("--in-flight", f"{LAST_ORDER}: the release note.", "--next", f"Review {LAST_ORDER}.")
    time.sleep(60)


if __name__ == "__main__":
    {ORCHESTRATOR: orchestrate, WORKER: work, SUCCESSOR: succeed}[sys.argv[1]]()
