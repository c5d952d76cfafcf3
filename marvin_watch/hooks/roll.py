"""The successors that were launched here, as the watcher notes them for the hooks of a session they replaced."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from marvin_watch.base.errors import MarvinError
from marvin_watch.project import home
from marvin_watch.project.home import Home
from marvin_watch.system.files import is_locked

_KEPT, _LISTED = 30, 20


class Entry(NamedTuple):
    run: str
    successor: str
    token: str
    began: int
    folder: str
    edits: bool
    lock: str  # Held for as long as anything of the run may live.
    ended: int = 0
    how: str = ""  # In our own words.
    commits: Sequence[str] = ()  # Only those made here.
    commit_count: int = 0
    files: Sequence[str] = ()
    file_count: int = 0

    @property
    def is_at_work(self) -> bool:
        return not self.ended and is_locked(Path(self.lock))


def load_roll(where: Home) -> list[Entry]:
    """The oldest first."""
    with suppress(MarvinError, OSError):  # A damaged one starts afresh with the next launch.
        return home.load(where.roll, _entries, remedy="") or []
    return []


def note_launch(where: Home, entry: Entry) -> None:
    _save(where, [*(each for each in load_roll(where) if each.run != entry.run), entry])


def note_end(where: Home, how: str, ended: Mapping[str, Any], now: int) -> None:
    """`ended` has the fields of the history's event. The run's own words are left there."""
    news: dict[str, Any] = {
        "ended": now,
        "how": how,
        "commits": [f"{commit['id']} {commit['subject']}" for commit in ended.get("commits", ())[-_LISTED:]],
        "commit_count": ended.get("commit_count", 0),
        "files": ended.get("files_changed", [])[:_LISTED],
        "file_count": ended.get("file_count", 0),
    }
    _save(where, [each._replace(**news) if each.run == ended["run"] else each for each in load_roll(where)])


def _entries(document: dict[str, Any]) -> list[Entry]:
    entries = [Entry(**each) for each in document["runs"]]
    kinds = list(map(type, Entry("", "", "", 0, "", False, "", commits=[], files=[])))
    if any(list(map(type, entry)) != kinds for entry in entries):
        raise TypeError
    return entries


def _save(where: Home, entries: list[Entry]) -> None:
    home.save(where.roll, {"runs": [entry._asdict() for entry in entries[-_KEPT:]]})
