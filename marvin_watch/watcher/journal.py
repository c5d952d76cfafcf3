"""The watcher's log: lines for a person, or one JSON object a line for a program."""

import json
import queue
import sys
import threading
import time
from contextlib import suppress
from typing import Any

from marvin_watch.base.secrets import masked_data
from marvin_watch.base.text import count, plain
from marvin_watch.base.times import SECOND, format_duration
from marvin_watch.ferryman.timestamps import render
from marvin_watch.project.locate import Project
from marvin_watch.project.settings import Settings
from marvin_watch.successors.command import unfindable

_LINES_HELD = 10_000
_SECONDS_TO_DRAIN = 0.2


class Journal:
    """Printed by a thread of its own: a stopped terminal, a full pipe or a full disk must not stop the watching."""

    def __init__(self, as_json: bool) -> None:
        self._as_json = as_json
        self._lines: queue.Queue[str | None] = queue.Queue(_LINES_HELD)
        self._printer = threading.Thread(target=self._print, daemon=True)
        self._printer.start()

    def write(self, project: str, event: str, text: str, at: int, **fields: Any) -> dict[str, Any]:
        """Returns the entry as the history is to keep it."""
        entry = masked_data({"at": render(at), "project": project, "event": event, "text": text, **fields})
        if event == "ended":
            entry["masked"] = True  # Earlier releases did not, and to mask a year of runs again takes seconds.
        self._put(json.dumps(entry) if self._as_json else for_people(entry, at))
        return entry

    def close(self) -> None:
        self._put(None)
        self._printer.join(_SECONDS_TO_DRAIN)

    def _put(self, line: str | None) -> None:
        with suppress(queue.Full):
            self._lines.put_nowait(line)

    def _print(self) -> None:
        while (line := self._lines.get()) is not None:
            # Through a stream of its own: Python would wait at exit for a blocked sys.stdout.
            with (
                suppress(OSError, ValueError, AttributeError),
                open(sys.stdout.fileno(), "w", encoding="utf-8", errors="replace", closefd=False) as stream,
            ):
                print(line, file=stream)


def for_people(entry: dict[str, Any], at: int) -> str:
    clock = time.strftime("%b %d %H:%M:%S", time.localtime(at // SECOND))
    label = entry["state"].upper() if entry["event"] == "state" else entry["event"]
    lines = plain("\n".join(filter(None, (entry["text"], entry.get("body"))))).split("\n")
    return f"{clock}  {entry['project']}  {label:<9}  " + "\n    ".join(lines)


def introduction(project: Project, settings: Settings, dry_run: bool) -> str:
    urls, successors = settings.alerts.urls, ", ".join(successor.name for successor in settings.successor)
    window = format_duration(settings.watch.quiet_after)
    lines = [
        f"Watching {project.channel} as {project.agent}. An agent that is silent for {window} can be replaced.",
        f"Alerts go to {count(len(urls), 'destination')}."
        if urls
        else "No alert URLs are set: alerts go to this log only.",
        f"Successors: {successors}." if successors else "No successor is set up: nothing will be launched.",
        *(f"Successor {name} would fail: its program is not found." for name in unfindable(project, settings)),
        *(f"Check the config: {doubt}." for doubt in settings.doubts()),
    ]
    if dry_run:
        lines.append("Dry run: nothing is written, sent or launched.")
    return "\n".join(lines)
