"""`share = true`: the session notes and the working tree as a signed record, for successors on other machines."""

import json
from contextlib import suppress
from typing import NamedTuple

from marvin_watch.base.secrets import masked_data
from marvin_watch.base.shapes import as_document, rebuilt
from marvin_watch.ferryman.codec import compact
from marvin_watch.ferryman.names import fold
from marvin_watch.ferryman.signatures import Keyring
from marvin_watch.ferryman.timestamps import Instant
from marvin_watch.handoff.worktree import Tree
from marvin_watch.memory.own_records import FOLDER, is_diverted, read_records, write_if_changed
from marvin_watch.memory.session_notes import (
    Notes,
    Source,
    notes_from,
)
from marvin_watch.project.locate import Project
from marvin_watch.system.files import remove_file

_VERSION, _PREFIX = 1, "handoff."


class _Record(NamedTuple):
    version: int
    project: str
    agent: str
    at: Instant
    term: str
    notes: str  # JSON, as is `tree`: what they hold can grow without a change to what is signed.
    tree: str
    signed_by: str | None = None
    signature: str | None = None

    def signed_text(self) -> str:
        return compact(["marvin-watch-handoff", *self[:-2]])

    def author(self) -> str:
        return self.agent

    def path(self) -> str:
        return _path(self.agent)


class Shared(NamedTuple):
    agent: str
    at: int
    term: str
    notes: Notes
    tree: Tree | None


def read_shared(project: Project, keyring: Keyring) -> list[Shared]:
    """What other machines share, if it verifies and they are trusted here."""
    found, records = [], {}
    with suppress(OSError):  # The handoff can do without them.
        records = read_records(_Record, _PREFIX, project, keyring)
    for name, (record, _) in records.items():
        if keyring.trusts(name) and name != fold(project.agent) and record.version == _VERSION:
            with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
                notes, tree = notes_from(json.loads(record.notes)), json.loads(record.tree)
                found.append(Shared(name, record.at, record.term, notes, tree and rebuilt(Tree, tree)))
    return found


def publish(project: Project, keyring: Keyring, shared: Shared) -> None:
    notes = json.dumps(as_document(shared.notes._replace(source=Source(), todos_by="")))
    tree = json.dumps(shared.tree and masked_data(as_document(shared.tree)))
    record = _Record(_VERSION, project.ferryman_id or "", shared.agent, shared.at, shared.term, notes, tree)
    before, _ = read_records(_Record, _PREFIX, project, keyring).get(fold(shared.agent), (None, 0))
    write_if_changed(record, before, project, keyring)


def withdraw(project: Project) -> None:
    if not is_diverted(project):
        remove_file(project.channel / _path(project.agent))


def _path(agent: str) -> str:
    return f"{FOLDER}/{_PREFIX}{agent}.json"
