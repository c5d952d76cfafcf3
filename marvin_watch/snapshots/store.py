"""`snapshots.db`: the tree before and after each run. One transaction saves a snapshot, so a kill leaves no half."""

import json
import os
import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

from marvin_watch.base.errors import MarvinError, describe
from marvin_watch.base.times import DAY
from marvin_watch.snapshots.snapshot import (
    MOST_BYTES,
    SECONDS_TO_TAKE,
    File,
    LeftOut,
    Repository,
    Snapshot,
    SnapshotFailed,
    take,
)
from marvin_watch.system import native
from marvin_watch.system.files import make_folder

VERSION = 1
STEPS_KEPT, KEPT_FOR, LARGEST_STORE = 100, 30 * DAY, 2 * 10**9
_LEAST_ROOM = 20 * 10**6  # For a snapshot, when one night alone has filled the store.
_UNNAMED = ""  # The step of a launch that may still be called off.
_SCHEMA = f"""
    PRAGMA auto_vacuum = FULL;
    BEGIN IMMEDIATE;
    CREATE TABLE IF NOT EXISTS steps (
        number INTEGER PRIMARY KEY, name TEXT UNIQUE, night TEXT, undoes TEXT, folder TEXT,
        at INTEGER, before TEXT, after TEXT, work TEXT
    );
    CREATE TABLE IF NOT EXISTS blobs (id TEXT PRIMARY KEY, content BLOB);
    PRAGMA user_version = {VERSION};
    COMMIT;
"""


class Step(NamedTuple):
    """A run, or an undo."""

    name: str
    night: str  # The same for the runs since the human last had the work.
    undoes: str | None  # The first of the steps that it takes back.
    top: Path
    before: Snapshot
    after: Snapshot | None  # None until it has ended.

    def look(self, also: Iterable[str] = ()) -> Snapshot:
        """Its tree as it is now, which is not saved."""
        return take(self.top, self.before.without, [*self.before.files, *also])


class Store:
    def __init__(self, file: Path, root: Path | None = None) -> None:
        """Trees are found from `root`, so that they follow a project that is moved. Without it, where they were."""
        self.file, self._root = file, root

    def prepare(self, top: Path, without: Sequence[str], also: Iterable[str] = ()) -> None:
        """Take the first snapshot of a step, which counts once it has a name. Raises SnapshotFailed."""
        folder, snapshot = _place(top, self._root), None
        try:
            with self._writing() as database:
                latest = "SELECT ifnull(after, before) FROM steps WHERE folder = ? ORDER BY number DESC LIMIT 1"
                row = database.execute(latest, (folder,)).fetchone()
                snapshot = self._take(database, top, without, also, row and _loaded(row[0]), is_first=True)
                insert = "REPLACE INTO steps (name, folder, at, before) VALUES (?, ?, ?, ?)"
                database.execute(insert, (_UNNAMED, folder, snapshot.at, _dumped(snapshot)))
        except SnapshotFailed:
            raise
        except MarvinError as error:
            snapshot = snapshot or take(top, without)
            raise SnapshotFailed(str(error), uncommitted=bool(snapshot.uncommitted)) from None

    def note_to_finish(self, paths: set[str]) -> None:
        """Of the step that was prepared."""
        with self._writing() as database:
            for (text,) in database.execute("SELECT before FROM steps WHERE name = ?", (_UNNAMED,)).fetchall():
                noted = _dumped(replace(_loaded(text), to_finish=paths))
                database.execute("UPDATE steps SET before = ? WHERE name = ?", (noted, _UNNAMED))

    def begin(self, name: str, night: str, undoes: str | None = None) -> None:
        """Name the step that was prepared."""
        with self._writing() as database:
            update = "UPDATE steps SET name = ?, night = ?, undoes = ? WHERE name = ?"
            database.execute(update, (name, night, undoes, _UNNAMED))

    def end(self, name: str) -> Step | None:
        """Take the step's last snapshot, unless it has one."""
        step = self.step(name)
        if step is None or step.after:
            return step
        with self._writing() as database:
            after = self._take(database, step.top, step.before.without, step.before.files, step.before)
            database.execute("UPDATE steps SET after = ? WHERE name = ? AND after IS NULL", (_dumped(after), name))
        return step._replace(after=after)

    def forget(self, name: str) -> None:
        """For a run that never started."""
        if self.step(name):
            with self._writing() as database:
                database.execute("DELETE FROM steps WHERE name = ?", (name,))

    def step(self, name: str) -> Step | None:
        return next(iter(self._steps("name = ?", name)), None)

    def steps_from(self, name: str) -> list[Step]:
        return self._steps("number >= (SELECT number FROM steps WHERE name = ?)", name)

    def nights(self) -> dict[str, str]:
        """Each step's night, the oldest step first."""
        return dict(self._rows("SELECT name, night FROM steps WHERE name != ? ORDER BY number", _UNNAMED))

    def last_undo(self) -> int | None:
        """Its date, or 0 if it was itself taken back. None if there was no undo."""
        query = "SELECT name, undoes, at FROM steps WHERE undoes IS NOT NULL AND name = night ORDER BY number"
        stands: dict[str, int] = {}
        for name, undoes, at in self._rows(query):
            stands[name] = 0 if stands.get(undoes) else at
        return next(reversed(stands.values()), None)

    def undone_runs(self) -> set[str]:
        return undone_by(self._rows("SELECT name, undoes FROM steps WHERE name != ? ORDER BY number", _UNNAMED))

    def work(self, name: str) -> dict[str, Any] | None:
        rows = self._rows("SELECT work FROM steps WHERE name = ? AND work IS NOT NULL", name)
        return json.loads(rows[0][0]) if rows else None

    def save_work(self, name: str, work: dict[str, Any]) -> None:
        with self._writing() as database:
            database.execute("UPDATE steps SET work = ? WHERE name = ?", (json.dumps(work), name))

    def blob(self, id: str) -> bytes | None:
        rows = self._rows("SELECT content FROM blobs WHERE id = ?", id)
        return rows[0][0] if rows else None

    def prune(self) -> None:
        """The oldest steps go first. The latest night is held only to the limit on their number."""
        steps = self._rows("SELECT name, night, at FROM steps WHERE name != ? ORDER BY number", _UNNAMED)
        for number, (name, night, at) in enumerate(steps):
            too_many = len(steps) - number > STEPS_KEPT
            stale = at < time.time_ns() - KEPT_FOR or self.file.stat().st_size > LARGEST_STORE
            if not too_many and (night == steps[-1][1] or not stale):
                return
            with self._writing() as database:
                database.execute("DELETE FROM steps WHERE name = ?", (name,))
                texts = [text for row in database.execute("SELECT before, after FROM steps") for text in row if text]
                used = set[str]().union(*(_loaded(text).blobs() for text in texts))
                unused = [row for row in database.execute("SELECT id FROM blobs") if row[0] not in used]
                database.executemany("DELETE FROM blobs WHERE id = ?", unused)

    def _take(
        self,
        database: sqlite3.Connection,
        top: Path,
        without: Sequence[str],
        also: Iterable[str],
        earlier: Snapshot | None,
        is_first: bool = False,
    ) -> Snapshot:
        def keep(id: str, content: bytes) -> None:
            database.execute("INSERT OR IGNORE INTO blobs VALUES (?, ?)", (id, content))

        room = min(MOST_BYTES, max(LARGEST_STORE - self.file.stat().st_size, _LEAST_ROOM))
        return take(top, without, also, keep, earlier, room, ignored_too=is_first)

    def _steps(self, condition: str, name: str) -> list[Step]:
        columns = "name, night, undoes, folder, before, after"
        query = f"SELECT {columns} FROM steps WHERE {condition} AND name != ? ORDER BY number"
        steps = []
        for step, night, undoes, folder, before, after in self._rows(query, name, _UNNAMED):
            absolute, relative = json.loads(folder)
            top = (self._root / relative).resolve() if self._root else Path(absolute)
            steps.append(Step(step, night, undoes, top, _loaded(before), after and _loaded(after)))
        return steps

    def _rows(self, query: str, *values: str) -> list[Any]:
        if not os.path.isfile(self.file):
            return []
        with self._opened() as database:
            return database.execute(query, values).fetchall()

    @contextmanager
    def _writing(self) -> Iterator[sqlite3.Connection]:
        with self._opened() as database:
            database.execute("BEGIN IMMEDIATE")
            yield database
            database.execute("COMMIT")

    @contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        try:
            if not self.file.exists():
                make_folder(self.file.parent, 0o700)
                self.file.touch(0o600)  # It may hold an untracked .env.
                native.give_to_folders_owner(self.file, self.file.parent)
            with closing(sqlite3.connect(self.file, timeout=SECONDS_TO_TAKE, isolation_level=None)) as database:
                (version,) = database.execute("PRAGMA user_version").fetchone()
                if version > VERSION:
                    raise MarvinError(f"{self.file} was written by a newer marvin-watch.", "Upgrade this one.")
                if not version:
                    database.executescript(_SCHEMA)
                yield database
        except OSError as error:
            raise MarvinError(f"{describe(error)}.", "Free some space, or mend its permissions.") from None
        except sqlite3.OperationalError as error:
            raise MarvinError(f"{self.file}: {error}.", "Free some space, or mend its permissions.") from None
        except sqlite3.DatabaseError:
            raise MarvinError(f"{self.file} is damaged.", "Move it aside, and a new one is begun.") from None


def undone_by(history: list[tuple[str, str | None]]) -> set[str]:
    """The runs whose work is gone after these steps. Each has its name and, if it is an undo, where it goes back to."""
    in_place: set[str] = set()
    in_place_before: dict[str, set[str]] = {}
    for name, undoes in history:
        in_place_before[name] = in_place
        in_place = in_place_before.get(undoes, set()) if undoes else in_place | {name}
    return {name for name, undoes in history if not undoes} - in_place


def _place(top: Path, root: Path | None) -> str:
    """Its path, whole and from `root`. As JSON, since a path need not be UTF-8."""
    with suppress(ValueError):  # It is on another drive.
        return json.dumps([str(top), os.path.relpath(top, root)])
    return json.dumps([str(top), str(top)])


def _dumped(snapshot: Snapshot) -> str:
    repositories = {folder: asdict(each) for folder, each in snapshot.repositories.items()}
    return json.dumps(vars(snapshot) | {"repositories": repositories}, default=sorted)


def _loaded(text: str) -> Snapshot:
    saved = json.loads(text)
    return Snapshot(
        at=saved["at"],
        without=saved["without"],
        repositories={folder: Repository(**each) for folder, each in saved["repositories"].items()},
        files={path: file and File(*file) for path, file in saved["files"].items()},
        uncommitted=set(saved["uncommitted"]),
        ignored=set(saved["ignored"]),
        left_out={path: LeftOut(*each) for path, each in saved["left_out"].items()},
        to_finish=set(saved.get("to_finish", ())),
    )
