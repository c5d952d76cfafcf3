"""`share = true`: the session notes and the working tree as a signed record, for successors on other machines."""

import json
from contextlib import suppress
from typing import Any, NamedTuple

from marvin_watch.base import shapes
from marvin_watch.base.secrets import masked_data
from marvin_watch.base.shapes import rebuilt
from marvin_watch.channel import folder
from marvin_watch.channel.names import fold
from marvin_watch.channel.signatures import Keyring
from marvin_watch.channel.strict_json import compact
from marvin_watch.channel.timestamps import Instant
from marvin_watch.handoff.worktree import Tree
from marvin_watch.memory.own_records import FOLDER, read_records, write_record
from marvin_watch.memory.session_notes import Notes, Source, as_document, notes_from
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
    """Writes only if there is news: Syncthing starves a file that keeps changing."""
    notes = json.dumps(as_document(shared.notes._replace(source=Source(), todos_by="")))
    tree = json.dumps(shared.tree and masked_data(tree_data(shared.tree)))
    record = _Record(_VERSION, project.ferryman_id or "", shared.agent, shared.at, shared.term, notes, tree)
    before, _ = read_records(_Record, _PREFIX, project, keyring).get(fold(shared.agent), (None, 0))
    if not before or before._replace(at=record.at, signed_by=None, signature=None) != record:
        write_record(record, project, keyring)


def withdraw(project: Project) -> None:
    if not folder.not_folders(project.channel / FOLDER, (project.channel / FOLDER).parent):
        remove_file(project.channel / _path(project.agent))


def tree_data(tree: Tree) -> dict[str, Any]:
    data: dict[str, Any] = shapes.as_document(tree)
    return data


def _path(agent: str) -> str:
    return f"{FOLDER}/{_PREFIX}{agent}.json"
