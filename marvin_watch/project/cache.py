"""Summaries of the fleet's records, saved so that a large channel is verified once and not at every start.

The file is one JSON document, written and read a line at a time: Python would keep the memory of a whole copy.
"""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from hashlib import blake2b, file_digest
from itertools import islice
from sys import intern
from typing import Any

from marvin_watch import __version__
from marvin_watch.ferryman.entries import RULES, Entry
from marvin_watch.ferryman.fleet import Fleet
from marvin_watch.ferryman.folder import Problem
from marvin_watch.ferryman.summaries import Act, Summary, TaskPhase, TaskState
from marvin_watch.project.home import FORMAT_VERSION
from marvin_watch.project.locate import Project
from marvin_watch.system.files import write_atomic

# Fewer than this are quicker to read again than to save.
_WORTH_SAVING = 200
_ENTRIES_A_LINE = 100
_END = b"{}]}"
_STATES = {state.value: state for state in TaskState}


def open_fleet(project: Project) -> Fleet:
    remembered = None
    # Without it we are only slower.
    with suppress(OSError, ValueError, TypeError, KeyError), project.home.cache.open("rb") as file:
        header = file.readline()
        if header == _header(file_digest(file, blake2b)):
            file.seek(len(header))
            remembered = dict(_entries_from(line for line in file if line != _END))
    return Fleet(project.channel, project.ferryman_id, remembered)


def save_fleet(project: Project, fleet: Fleet) -> None:
    if fleet.rereads >= max(_WORTH_SAVING, len(fleet.entries) // 50) and project.home.exists():
        fleet.rereads = 0
        content, entries = bytearray(), iter(fleet.entries.items())
        while some := dict(islice(entries, _ENTRIES_A_LINE)):
            content += json.dumps(some, separators=(",", ":"), check_circular=False).encode() + b",\n"
        content += _END
        with suppress(OSError):
            write_atomic(project.home.cache, _header(blake2b(content)) + content, 0o600)


def _header(checksum: Any) -> bytes:
    """The first line. With a checksum, because damage that leaves valid JSON would pass for a verified record."""
    header = {"version": FORMAT_VERSION, "made_by": __version__, "rules": RULES, "blake2b": checksum.hexdigest()}
    return json.dumps(header).encode().removesuffix(b"}") + b', "entries": [\n'


def _entries_from(lines: Iterable[bytes]) -> Iterator[tuple[str, Entry]]:
    """Names, groups of signers and dates that stand more than once become one object each."""
    groups: dict[tuple[str, ...], tuple[str, ...]] = {}
    for line in lines:
        for key, (stamp, landed, summary) in json.loads(line.removesuffix(b",\n")).items():
            acts, problems, signers, exists, verified, text, created_at, standing, recheck_at = summary
            signers, dates = tuple(signers), {at: at for _, _, at in acts}
            if standing:
                phase, holder, since, *rest = standing
                standing = TaskPhase(_STATES[phase], holder and intern(holder), dates.get(since, since), *rest)
            summary = Summary(
                tuple([Act(intern(kind), intern(actor), at) for kind, actor, at in acts]),
                tuple(map(Problem._make, problems)),
                groups.setdefault(signers, signers),
                exists,
                verified,
                text,
                dates.get(created_at, created_at),
                standing,
                recheck_at,
            )
            yield key, Entry(stamp, landed, summary)
