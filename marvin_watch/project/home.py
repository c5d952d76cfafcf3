"""`.marvin-watch/`: the project's local folder, never synced."""

import json
import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, TypeVar

from marvin_watch.base.errors import MarvinError
from marvin_watch.system.files import locked, make_folder, once_renamed, write_atomic

HOME = ".marvin-watch"
FORMAT_VERSION = 1

T = TypeVar("T")


class Home:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.config = folder / "config.toml"
        self.last_good_config = folder / "config.last-good.toml"
        self.keys = folder / "keys"
        self.last_good = folder / "last-good"
        self.unsaved = folder / "unsaved"
        self.human = folder / "human"  # All that a prompt takes on trust. A successor's sandbox cannot write there.
        self.logs = folder / "logs"
        self.apprise = folder / "apprise"
        self.arrivals = folder / "arrivals.json"
        self.cache = folder / "cache.json"
        self.database = folder / "watcher.db"
        self.watcher_lock = folder / "watcher.lock"
        self.watcher_variables = folder / "watcher-variables.json"
        # What other processes write for the watcher, which wakes on any change in here.
        self.inbox = folder / "inbox"
        self.pins = self.inbox / "pins.json"
        self.term = self.inbox / "term.json"
        self.control = self.inbox / "control.json"
        self.runs = self.inbox / "runs"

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
        return locked(self.folder / "write.lock")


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
