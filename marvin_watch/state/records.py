"""The records by which watchers and the human's controls speak across machines."""

from typing import Any, NamedTuple, TypeVar

from marvin_watch.ferryman.codec import Names, compact
from marvin_watch.ferryman.signatures import Keyring
from marvin_watch.ferryman.timestamps import Instant
from marvin_watch.memory.own_records import FOLDER, read_records
from marvin_watch.project.locate import Project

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


class Halt(NamedTuple):
    """Written by `stop`, beside a pause. It counts only while that very pause stands."""

    version: int
    project: str
    agent: str
    at: Instant
    pause_order: int
    signed_by: str | None = None
    signature: str | None = None

    def signed_text(self) -> str:
        return compact(["marvin-watch-stop", *self[:-2]])

    def author(self) -> str:
        return self.agent

    def path(self) -> str:
        return f"{FOLDER}/stop.{self.agent}.json"


class Hearing(NamedTuple):
    """Written by a watcher that has lost the arbiter, and by those that still hear it. Each item is a plea."""

    version: int
    project: str
    agent: str
    at: Instant
    asks: Names
    hears: Names
    signed_by: str | None = None
    signature: str | None = None

    def signed_text(self) -> str:
        return compact(["marvin-watch-hearing", *self[:-2]])

    def author(self) -> str:
        return self.agent

    def path(self) -> str:
        return f"{FOLDER}/hearing.{self.agent}.json"


R = TypeVar("R", Beacon, Control, Halt, Hearing)
_PREFIXES: dict[Any, str] = {Beacon: "watcher.", Control: "control.", Halt: "stop.", Hearing: "hearing."}


def read_all(kind: type[R], project: Project, keyring: Keyring) -> dict[str, tuple[R, int]]:
    return read_records(kind, _PREFIXES[kind], project, keyring)
