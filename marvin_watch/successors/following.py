"""Finding the session of a command under `run`, where its CLI cannot be given our hooks by a flag."""

import time
from contextlib import suppress

from marvin_watch import agents
from marvin_watch.base.errors import MarvinError
from marvin_watch.handoff.findings import keep_notes
from marvin_watch.hooks.lease_view import read_lease_view
from marvin_watch.memory.session_notes import Source
from marvin_watch.project.locate import Project
from marvin_watch.project.trust import read_membership


def followed(project: Project, command: list[str], env: dict[str, str]) -> tuple[list[str], dict[str, str]]:
    """The command and environment to run. Call once the lease is taken."""
    name, now = agents.vendor_of(command), time.time_ns()
    if not name or not (how := agents.named(name).follow(command, env)):
        return command, env
    with suppress(MarvinError, OSError):  # The agent can work without notes.
        if how.session and (tenure := read_lease_view(project, now)):
            source = Source(tenure.lease.start, name, how.session, pattern=how.transcripts)
            keep_notes(project, read_membership(project).keyring, tenure.lease, now, source)
    return how.argv, env | how.env
