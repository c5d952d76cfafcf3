"""Our own records under `marvin/watch/`. Each path has one writer, so Syncthing never has a conflict."""

import os
from contextlib import suppress
from typing import Any, Protocol, TypeVar

from marvin_watch.ferryman import folder
from marvin_watch.ferryman.names import fold
from marvin_watch.ferryman.signatures import Keyring, Signed
from marvin_watch.project.locate import Project
from marvin_watch.project.trust import signer_for
from marvin_watch.system import native

FOLDER = "marvin/watch"
MESSAGES = f"{FOLDER}/messages"  # A folder to themselves, whose date shows a hook that there is news.


class OwnRecord(folder.Record, Signed, Protocol):
    @property
    def project(self) -> str: ...
    def _asdict(self) -> dict[str, Any]: ...


R = TypeVar("R", bound=OwnRecord)


def read_records(
    kind: type[R], prefix: str, project: Project, keyring: Keyring, within: str = FOLDER
) -> dict[str, tuple[R, int]]:
    """The records that count, by author, each with the time it reached this disk."""
    found = {}
    for entry in folder.children(project.channel / within):
        if entry.name.startswith(prefix) and folder.is_record_file(entry.name):
            with suppress(FileNotFoundError):
                record = folder.load(kind, entry.path, f"{within}/{entry.name}", keyring).record
                # One Ferryman key serves every project, so a record could be copied from another.
                if record and not (record.project and project.ferryman_id and record.project != project.ferryman_id):
                    found[fold(record.author())] = (record, native.landed_at(entry.stat()))
    return found


def write_record(record: OwnRecord, project: Project, keyring: Keyring) -> None:
    """Signed by its author, whose key has to be on this machine."""
    folder.write(project.channel, signer_for(project, record.author(), keyring).sign(record))


def write_if_changed(record: OwnRecord, before: OwnRecord | None, project: Project, keyring: Keyring) -> None:
    """A new date alone is no news: Syncthing starves a file that keeps changing."""
    if before is None or _content(before) != _content(record):
        write_record(record, project, keyring)


def _content(record: OwnRecord) -> dict[str, Any]:
    return {name: value for name, value in record._asdict().items() if name not in ("at", "signed_by", "signature")}


def is_diverted(project: Project) -> bool:
    """A link or a file stands in place of our folder, or of the one above it."""
    return bool(folder.not_folders(project.channel / FOLDER, (project.channel / FOLDER).parent))


def messages_changed(project: Project) -> int:
    """One `stat`. Zero if `tell` has never been used."""
    try:
        return os.stat(f"{project.channel}/{MESSAGES}").st_mtime_ns
    except OSError:
        return 0
