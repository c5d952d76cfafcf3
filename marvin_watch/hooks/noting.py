"""Session notes, from the hooks of the holder's own session."""

from contextlib import suppress

from marvin_watch.agents.dialect import Payload
from marvin_watch.base.errors import MarvinError
from marvin_watch.handoff.findings import keep_notes, share
from marvin_watch.hooks.lease_view import SessionRole, read_lease_view
from marvin_watch.hooks.sessions import load_sessions
from marvin_watch.memory.session_notes import Source
from marvin_watch.project.locate import Project
from marvin_watch.project.trust import read_membership


def take_notes(payload: Payload, project: Project, now: int) -> None:
    """Call once the hook's decision is carried out. A failure must not cost the agent its answer."""
    with suppress(MarvinError, OSError):
        runs, lease_view = load_sessions(project.home), read_lease_view(project, now)
        if not runs or not lease_view or runs[0].session != payload.session:
            return
        run, lease, keyring = runs[0], lease_view.lease, read_membership(project).keyring
        if lease_view.standing(run, runs) in (SessionRole.HOLDING, SessionRole.STOPPED):
            transcript = payload.transcript or run.transcript
            source = Source(lease.start, run.vendor, run.session, transcript, False, payload.cwd, run.supervised)
            notes = keep_notes(project, keyring, lease, now, source, payload.events)
        else:  # Only to close them.
            notes = keep_notes(project, keyring, lease, now)
        share(project, keyring, lease, notes, now)
