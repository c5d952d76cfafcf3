"""`watcher.db`: the policy's state, the outbox and the history, saved in one transaction."""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ConfigDict, TypeAdapter, with_config

from marvin_watch.alerts.outbox import Contents, Item
from marvin_watch.alerts.wording import Notification
from marvin_watch.base.errors import MarvinError
from marvin_watch.policy.evidence import Pause
from marvin_watch.policy.state import Alert, Asked, CleanEnd, FailedRun, Incident, Night, PolicyState, Run
from marvin_watch.system import native
from marvin_watch.system.files import replace_file, write_atomic

# The keys under which each class's fields are stored, in their order. Rename a field, but never a key.
KEYS: dict[type, str] = {
    PolicyState: """state holder since settled_at pause paused unsighted alone doubted incidents told recent problems
        waiting wanted run last_run failures rival_since vendors clean_end
        occasions asked who night hindrance last_successor awake_since had_fault""",
    Pause: "set_at until",
    Incident: "key opened reminders escalated recovered relapses raised episode tried_after_ack",
    Alert: "kind key at headline reason next_step audience also quote priority occasion answers",
    Run: """successor agent intended id token term start_at spawned confirmed stopping last_note excused_call let_go
        night is_deaf""",
    Night: "name term",
    FailedRun: "successor why needs_mending excused error",
    CleanEnd: "term successor progress quote cap is_deaf left_uncommitted",
    Asked: "lines since key told",
    Contents: "items delivered",
    Item: "letter sent_to",
    Notification: "kind key at title body audience priority occasion answers",
}

VERSION = 1
EVENTS_KEPT = 20_000
_SCHEMA = f"""
    PRAGMA user_version = {VERSION};
    CREATE TABLE state (only INTEGER PRIMARY KEY CHECK (only = 1), saved_at INTEGER, ledger TEXT, outbox TEXT);
    CREATE TABLE history (id INTEGER PRIMARY KEY, at INTEGER, event TEXT);
"""

HistoryEvent = tuple[int, dict[str, Any]]


def _spell(stored: type, keys: str) -> None:
    spelling = {field.name: key for field, key in zip(fields(stored), keys.split(), strict=False)}
    with_config(ConfigDict(alias_generator=lambda name: spelling.get(name, name)))(stored)


for _each in KEYS.items():
    _spell(*_each)
# Dump with `by_alias`.
POLICY_STATE, OUTBOX = TypeAdapter(PolicyState), TypeAdapter(Contents)


class Saved(NamedTuple):
    at: int
    policy_state: PolicyState
    outbox: Contents


class Damaged(MarvinError):
    pass


def load(file: Path) -> Saved | None:
    if not file.exists():
        return None
    with _opened(file) as database:
        if database.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
            raise ValueError
        row = database.execute("SELECT saved_at, ledger, outbox FROM state").fetchone()
        return row and Saved(row[0], POLICY_STATE.validate_json(row[1]), OUTBOX.validate_json(row[2]))


def stored_policy_state(file: Path) -> dict[str, Any]:
    """With the keys that only earlier releases wrote."""
    if not file.exists():
        return {}
    with _opened(file) as database:
        row = database.execute("SELECT ledger FROM state").fetchone()
        return json.loads(row[0]) if row else {}


def save(file: Path, saved: Saved, events: Sequence[HistoryEvent]) -> None:
    if not file.exists():
        _create(file)
    with _opened(file) as database, database:
        policy_state = POLICY_STATE.dump_json(saved.policy_state, by_alias=True)
        outbox = OUTBOX.dump_json(saved.outbox, by_alias=True)
        database.execute("REPLACE INTO state VALUES (1, ?, ?, ?)", (saved.at, policy_state.decode(), outbox.decode()))
        rows = [(at, json.dumps(event)) for at, event in events]
        database.executemany("INSERT INTO history (at, event) VALUES (?, ?)", rows)
        database.execute("DELETE FROM history WHERE id <= (SELECT max(id) FROM history) - ?", (EVENTS_KEPT,))


def history(file: Path, since: int = 0) -> list[HistoryEvent]:
    """The events as `watch --json` printed them, the oldest first: from the last healthy state before `since`."""
    if not file.exists():
        return []
    with _opened(file) as database:
        healthy = """instr(event, '"state": "alive"') OR instr(event, '"state": "released"')"""
        first = f"SELECT id FROM history WHERE at < ? AND ({healthy}) ORDER BY id DESC LIMIT 1"
        rows = database.execute(f"SELECT at, event FROM history WHERE id >= ifnull(({first}), 0) ORDER BY id", (since,))
        events: list[HistoryEvent] = []
        while some := rows.fetchmany(200):  # Parsed together, they take half the time and share their keys.
            times, texts = zip(*some, strict=True)
            events += zip(times, map(_upgraded, json.loads(f"[{','.join(texts)}]")), strict=True)
        return events


def _upgraded(event: dict[str, Any]) -> dict[str, Any]:
    """Release 0.1.0 stored no `summary`. This cuts one from its fixed wording, for display only."""
    if event["event"] in ("alert", "launch") and "summary" not in event:
        event["summary"] = event["text"].removeprefix(f"{event['project']}: ").removesuffix(f" Log: {event.get('log')}")
    return event


def _create(file: Path) -> None:
    """Whole or not at all, so that an empty file is known to be a damaged one."""
    draft = file.with_suffix(".new")
    try:
        write_atomic(draft, b"", 0o600)
        with closing(sqlite3.connect(draft)) as database:
            database.executescript(f"BEGIN; {_SCHEMA} COMMIT;")
        replace_file(draft, file)
        native.sync_folder(file.parent)
    except (OSError, sqlite3.Error) as error:
        why = error.strerror if isinstance(error, OSError) else error
        raise MarvinError(f"{file}: {why}.", "Free some space, or mend its permissions.") from None


@contextmanager
def _opened(file: Path) -> Iterator[sqlite3.Connection]:
    # Opened for each use: a connection that stayed open would not notice the file being damaged or replaced.
    damaged = Damaged(f"{file} is damaged.", "Delete it, which loses the history.")
    try:
        with closing(sqlite3.connect(f"{file.as_uri()}?mode=rw", uri=True)) as database:
            (version,) = database.execute("PRAGMA user_version").fetchone()
            if version > VERSION:
                raise Damaged(f"{file} was written by a newer marvin-watch.", "Upgrade this one.")
            if version != VERSION:
                raise damaged
            yield database
    except sqlite3.OperationalError as error:
        raise MarvinError(f"{file}: {error}.", "Free some space, or mend its permissions.") from None
    except (sqlite3.DatabaseError, ValueError):
        raise damaged from None
