"""The watcher's log: lines for a person, or one JSON object a line for a program."""

import json
import sys
import threading
import time
from contextlib import suppress
from typing import Any

from marvin_watch.base.text import count, plain
from marvin_watch.base.times import SECOND, span
from marvin_watch.channel.timestamps import render
from marvin_watch.project.locate import Project
from marvin_watch.project.settings import Settings


class Journal:
    def __init__(self, as_json: bool) -> None:
        self._as_json = as_json
        self._lock = threading.Lock()

    def write(self, project: str, event: str, text: str, at: int, **fields: Any) -> dict[str, Any]:
        entry = {"at": render(at), "project": project, "event": event, "text": text, **fields}
        line = json.dumps(entry) if self._as_json else for_people(entry, at)
        # A closed terminal or a full disk must not stop the watching.
        with self._lock, suppress(OSError, ValueError):
            sys.stdout.write(line + "\n")
            sys.stdout.flush()
        return entry


def for_people(entry: dict[str, Any], at: int) -> str:
    clock = time.strftime("%b %d %H:%M:%S", time.localtime(at // SECOND))
    label = entry["state"].upper() if entry["event"] == "state" else entry["event"]
    lines = plain("\n".join(filter(None, (entry["text"], entry.get("body"))))).split("\n")
    return f"{clock}  {entry['project']}  {label:<9}  " + "\n    ".join(lines)


def introduction(project: Project, settings: Settings, dry_run: bool) -> str:
    urls, successors = settings.alerts.urls, ", ".join(successor.name for successor in settings.successor)
    lines = [
        f"Watching {project.channel} as {project.agent}, with a quiet window of {span(settings.watch.quiet_after)}.",
        f"Alerts go to {count(len(urls), 'destination')}."
        if urls
        else "No alert URLs are set: alerts go to this log only.",
        f"Successors: {successors}." if successors else "No successor is set up: nothing will be launched.",
        *(f"Check the config: {doubt}." for doubt in settings.doubts()),
    ]
    return "\n".join(lines + ["Dry run: nothing is written, sent or launched."] * dry_run)
