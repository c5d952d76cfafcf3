"""The table of all that we store for a project, and the one way to load and save a document."""

import json
import os
from binascii import crc32
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from marvin_watch.base.errors import MarvinError
from marvin_watch.system.files import locked, make_folder, once_renamed, write_atomic

HOME = ".marvin-watch"
FORMAT_VERSION = 1

T = TypeVar("T")


class Stored:
    """One row of the table: a file, a folder or a lock. As an attribute of a `Home`, it is that thing's path.

    It is guarded, in the user's state folder, unless it is declared `open`. What is open lies in `.marvin-watch/`,
    where an agent's sandbox can write and a packaging tool can read, so it must be neither private nor taken on trust.
    `term` marks what belongs to one worktree's term, and `was` is its place in `.marvin-watch/` up to release 0.2.0.
    """

    def __init__(self, name: str, *, term: bool = False, open: bool = False, was: str | None = None) -> None:
        self.name, self.term, self.open, self.was = name, term, open, was

    def __get__(self, where: "Home", _: type) -> Path:
        if self.open or self.was:
            return where.folder / (self.was or self.name)
        return where.state / self.name


class Home:
    # What the human edits, and what `brief` and `beat` write from inside a sandbox.
    config = Stored("config.toml", open=True)
    channel = Stored("channel", open=True)  # Unless the config names another.
    write_lock = Stored("write.lock", open=True)
    watcher_lock = Stored("watcher.lock", open=True)
    inbox = Stored("inbox", term=True, open=True)  # The watcher wakes on any change in a folder of this name.
    term = Stored("inbox/term.json", term=True, open=True)
    caller = Stored("caller.json", term=True, open=True)
    appended = Stored("appended.json", term=True, open=True)
    heard = Stored("heard.json", term=True, open=True)
    unsaved = Stored("unsaved", term=True, open=True)

    # The project's.
    last_good_config = Stored("config.last-good.toml", was="config.last-good.toml")
    keys = Stored("keys", was="keys")
    buttons = Stored("keys/buttons.json", was="keys/buttons.json")
    pins = Stored("inbox/pins.json", was="inbox/pins.json")
    speakers = Stored("speakers.json", was="human/speakers.json")
    control = Stored("inbox/control.json", was="inbox/control.json")
    wakes = Stored("inbox/wakes.json", was="inbox/wakes.json")
    runs = Stored("inbox/runs", was="inbox/runs")  # `successors/run_folder.py` names the files of each run.
    logs = Stored("logs", was="logs")
    watcher_log = Stored("logs/watcher.log", was="logs/watcher.log")
    database = Stored("watcher.db", was="watcher.db")
    snapshots = Stored("snapshots.db")
    undo_lock = Stored("undo.lock")
    apprise = Stored("apprise", was="apprise")
    cache = Stored("cache.json", was="cache.json")
    passes = Stored("passes", was="passes")
    watcher_variables = Stored("watcher-variables.json", was="watcher-variables.json")
    start_lock = Stored("watcher-start.lock", was="watcher-start.lock")
    arbiter = Stored("inbox/arbiter.json", was="inbox/arbiter.json")  # With the keeper's permit.
    arbiter_lock = Stored("arbiter.lock", was="arbiter.lock")
    asking_lock = Stored("asking.lock", was="asking.lock")  # Held by a command that waits for the arbiter.
    scratch = Stored("scratch", was="human")  # For git's calls on the arbiter.

    # One worktree's term.
    terms = Stored("inbox/terms.json", term=True, was="inbox/terms.json")
    activity = Stored("activity.json", term=True, was="activity.json")
    handover = Stored("handover.json", term=True, was="human/handover.json")
    notes = Stored("notes.json", term=True, was="human/notes.json")
    notes_lock = Stored("notes.lock", term=True, was="notes.lock")
    said = Stored("said.json", term=True, was="human/said.json")
    last_good = Stored("last-good", term=True, was="last-good")
    arrivals = Stored("arrivals.json", term=True, was="arrivals.json")

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @cached_property
    def state(self) -> Path:
        """The project's own folder in the user's state folder."""
        from platformdirs import user_state_path

        root = os.path.dirname(os.path.realpath(self.folder))
        return user_state_path("marvin-watch", appauthor=False) / "projects" / f"{crc32(os.fsencode(root)):08x}"

    def exists(self) -> bool:
        return self.folder.is_dir()

    def create(self) -> None:
        from marvin_watch.project.repository import shield  # Most hook calls write nothing.

        if not self.inbox.is_dir():
            make_folder(self.folder, 0o700, parents=False)
            write_atomic(self.folder / ".gitignore", b"*\n")
            make_folder(self.inbox)
        shield(self.folder)

    def lock(self) -> AbstractContextManager[object]:
        """Held for every read-then-write of the memory, the pins and the controls."""
        self.create()
        return locked(self.write_lock)


# For a bare channel: nothing is ever found here, and nothing can be written.
NOWHERE = Home(Path(os.devnull))


def load(file: Path, build: Callable[[dict[str, Any]], T], remedy: str) -> T | None:
    """One of our own JSON files, or None if it is not there."""
    try:
        document = json.loads(once_renamed(lambda: file.read_text(encoding="utf-8-sig")))
        if document.pop("version") > FORMAT_VERSION:
            raise MarvinError(f"{file} was written by a newer marvin-watch.", "Upgrade this one.")
        return build(document)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise MarvinError(f"{file} is damaged.", remedy) from None


def save(file: Path, document: dict[str, Any]) -> None:
    write_atomic(file, json.dumps({"version": FORMAT_VERSION, **document}).encode(), 0o600)
