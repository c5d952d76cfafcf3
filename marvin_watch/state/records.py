"""Our own records under `marvin/watch/`. Each path has one writer, so Syncthing never has a conflict."""

from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from marvin_watch.channel import folder
from marvin_watch.channel.codec import Names
from marvin_watch.channel.names import fold
from marvin_watch.channel.signatures import Keyring
from marvin_watch.channel.strict_json import compact
from marvin_watch.channel.timestamps import Instant
from marvin_watch.project.locate import Project

FOLDER = "marvin/watch"
VERSION = 1


class Beacon(NamedTuple):
    """Written by a machine's watcher."""

    version: int
    project: str  # Ferryman's id for it, if there is one.
    agent: str
    at: Instant
    every_ns: int
    signed_off: bool
    incidents: Names
    sending: Names
    alerted: Names
    launched: str
    signed_by: str | None = None
    signature: str | None = None

    def signed_text(self) -> str:
        return compact(["marvin-watch-beacon", *self[:-2]])

    def author(self) -> str:
        return self.agent

    def path(self) -> str:
        return f"{FOLDER}/watcher.{self.agent}.json"


class Control(NamedTuple):
    """Written by `pause`, `unpause` and `ack`, whether or not a watcher runs on that machine."""

    version: int
    project: str
    agent: str
    at: Instant
    pause_order: int  # The highest on any machine stands.
    paused_at: Instant
    pause_for_ns: int
    acked: Names
    signed_by: str | None = None
    signature: str | None = None

    def signed_text(self) -> str:
        return compact(["marvin-watch-control", *self[:-2]])

    def author(self) -> str:
        return self.agent

    def path(self) -> str:
        return f"{FOLDER}/control.{self.agent}.json"


R = TypeVar("R", Beacon, Control)
_PREFIXES: dict[Any, str] = {Beacon: "watcher.", Control: "control."}


def read_all(kind: type[R], project: Project, keyring: Keyring) -> dict[str, tuple[R, int]]:
    """The records that count, by author, each with the time it reached this disk."""
    found = {}
    for entry in folder.children(project.channel / FOLDER):
        if entry.name.startswith(_PREFIXES[kind]) and folder.is_record_file(entry.name):
            with suppress(FileNotFoundError):
                record = folder.load(kind, entry.path, f"{FOLDER}/{entry.name}", keyring).record
                # One Ferryman key serves every project, so a record could be copied from another.
                if record and not (record.project and project.ferryman_id and record.project != project.ferryman_id):
                    found[fold(record.agent)] = (record, entry.stat().st_ctime_ns)
    return found
