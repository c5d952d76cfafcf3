"""Summaries of the fleet's records, saved so that a large channel is verified once and not at every start."""

import json
from contextlib import suppress
from hashlib import blake2b
from sys import intern
from typing import Any

from marvin_watch import __version__
from marvin_watch.channel.fleet import Entry, Fleet
from marvin_watch.channel.folder import Problem
from marvin_watch.channel.summaries import Act, Summary
from marvin_watch.channel.tasks import TaskPhase
from marvin_watch.project.home import FORMAT_VERSION
from marvin_watch.project.locate import Project
from marvin_watch.system.files import write_atomic

# Fewer than this are quicker to read again than to save.
_WORTH_SAVING = 200
# Raise it whenever the same files would come to another summary.
_RULES = 2


def open_fleet(project: Project) -> Fleet:
    remembered = None
    # Without it we are only slower.
    with suppress(OSError, ValueError, TypeError), project.home.cache.open("rb") as file:
        header, rows = file.readline(), file.read().removesuffix(b"}")
        if header == _header(rows):
            remembered = _entries_from(json.loads(rows))
    return Fleet(project.channel, project.ferryman_id, remembered)


def save_fleet(project: Project, fleet: Fleet) -> None:
    if fleet.rereads >= max(_WORTH_SAVING, len(fleet.entries) // 50) and project.home.exists():
        fleet.rereads = 0
        rows = json.dumps(fleet.entries, separators=(",", ":")).encode()
        with suppress(OSError):
            write_atomic(project.home.cache, _header(rows) + rows + b"}", 0o600)


def _header(rows: bytes) -> bytes:
    """The first line. With a checksum, because damage that leaves valid JSON would pass for a verified record."""
    checksum = blake2b(rows, digest_size=16).hexdigest()
    header = {"version": FORMAT_VERSION, "made_by": __version__, "rules": _RULES, "blake2b": checksum}
    return json.dumps(header).encode().removesuffix(b"}") + b', "entries":\n'


def _entries_from(rows: dict[str, Any]) -> dict[str, Entry]:
    entries = {}
    while rows:  # Let go of each row at once, so that both forms are never in memory whole.
        key, (stamp, landed, (acts, problems, signers, *plain, standing, recheck_at)) = rows.popitem()
        summary = Summary._make(
            (
                tuple([Act(intern(kind), intern(actor), at) for kind, actor, at in acts]),
                tuple(map(Problem._make, problems)),
                tuple(map(intern, signers)),
                *plain,
                standing and TaskPhase._make(standing),
                recheck_at,
            )
        )
        entries[key] = Entry(stamp, landed, summary)
    return entries
