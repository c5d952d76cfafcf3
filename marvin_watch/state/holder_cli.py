"""Which agent CLI the holder is, as far as this machine can tell."""

from contextlib import suppress

from marvin_watch import agents
from marvin_watch.base.errors import MarvinError
from marvin_watch.hooks.sessions import load_sessions
from marvin_watch.memory.lease import Lease
from marvin_watch.memory.session_notes import load_notes
from marvin_watch.project.home import Home


def holder_title(home: Home, lease: Lease) -> str:
    """By its hooks, its last note or its session notes. Empty if none of them says."""
    name = next((session.vendor for session in load_sessions(home) if session.term == lease.term), None)
    name = name or (lease.death and lease.death.vendor)
    if not name and (source := load_notes(home).source).term_began == lease.start:
        name = source.cli
    with suppress(MarvinError):
        if name and (cli := agents.find(name)):
            return cli.title
    return ""
