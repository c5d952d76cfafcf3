"""Summaries of the fleet's records, saved so that a large channel is verified once and not at every start."""

from contextlib import suppress
from sys import intern
from typing import Any

from marvin_watch import __version__
from marvin_watch.base.errors import MarvinError
from marvin_watch.channel.fleet import Entry, Fleet
from marvin_watch.channel.folder import Problem
from marvin_watch.channel.summaries import Act, Summary
from marvin_watch.channel.tasks import Standing
from marvin_watch.project import home
from marvin_watch.project.locate import Project

# Fewer than this are quicker to read again than to save.
_WORTH_SAVING = 200


def open_fleet(project: Project) -> Fleet:
    remembered = None
    with suppress(MarvinError, OSError):  # Without it we are only slower.
        remembered = home.load(project.home.cache, _entries_from, remedy="")
    return Fleet(project.channel, project.ferryman_id, remembered)


def save_fleet(project: Project, fleet: Fleet) -> None:
    if fleet.rereads >= max(_WORTH_SAVING, len(fleet.entries) // 50) and project.home.exists():
        fleet.rereads = 0
        with suppress(OSError):
            home.save(project.home.cache, {"made_by": __version__, "entries": fleet.entries})


def _entries_from(document: dict[str, Any]) -> dict[str, Entry]:
    rows = document["entries"] if document["made_by"] == __version__ else {}
    entries = {}
    while rows:  # Let go of each row at once, so that both forms are never in memory whole.
        key, (stamp, landed, (acts, problems, signers, *rest, standing, recheck_at)) = rows.popitem()
        exists, verified, text, created_at = rest
        summary = Summary(
            tuple([Act(intern(kind), intern(actor), at) for kind, actor, at in acts]),
            tuple([Problem(*problem) for problem in problems]),
            tuple(map(intern, signers)),
            exists,
            verified,
            text,
            created_at,
            standing and Standing(*standing),
            recheck_at,
        )
        entries[key] = Entry(stamp, landed, summary)
    return entries
