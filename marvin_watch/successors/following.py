"""Following the session of a command under `run`, where its CLI cannot be given our hooks by a flag."""

import os
import threading
import time
from contextlib import suppress

from marvin_watch import agents
from marvin_watch.agents.accounts import account_of
from marvin_watch.base.death import LASTING
from marvin_watch.base.errors import MarvinError
from marvin_watch.handoff.findings import keep_notes
from marvin_watch.hooks.lease_view import read_lease_view
from marvin_watch.hooks.sessions import Session, load_sessions
from marvin_watch.hooks.transcripts import death_at_the_end
from marvin_watch.memory.lease import Lease
from marvin_watch.memory.session_notes import Source
from marvin_watch.memory.terms import TOKEN_VARIABLE
from marvin_watch.memory.writer import writing
from marvin_watch.project.locate import Project
from marvin_watch.project.trust import read_membership

_SECONDS_BETWEEN_LOOKS = 0.5


def followed(project: Project, command: list[str], env: dict[str, str]) -> tuple[list[str], dict[str, str]]:
    """The command and environment to run. Call once the lease is taken."""
    name, now = agents.vendor_of(command), time.time_ns()
    if not name or not (how := agents.named(name).follow(command, env)):
        return command, env
    with suppress(MarvinError, OSError):  # The agent can work without notes.
        if how.session and (lease_view := read_lease_view(project, now)):
            source = Source(lease_view.lease.start, name, how.session, pattern=how.transcripts)
            keep_notes(project, read_membership(project).keyring, lease_view.lease, now, source)
            lease, account = lease_view.lease, str(account_of(agents.named(name), env, command))
            session = Session(lease.term, lease.agent, name, how.session, token=env[TOKEN_VARIABLE], account=account)
            threading.Thread(target=_follow, args=(project, session, lease), daemon=True).start()
    return how.argv, env | how.env


def _follow(project: Project, session: Session, lease: Lease) -> None:
    """A CLI stays on the screen at a limit, so its exit would come too late."""
    seen = 0
    while True:
        time.sleep(_SECONDS_BETWEEN_LOOKS)
        with suppress(MarvinError, OSError):
            if not session.transcript:
                source = keep_notes(project, read_membership(project).keyring, lease, time.time_ns()).source
                if source.session != session.session:
                    return
                session = session._replace(transcript=source.file)
            if (size := os.path.getsize(session.transcript)) != seen:
                _record_if_ended(project, session, lease)
                seen = size


def _record_if_ended(project: Project, session: Session, lease: Lease) -> None:
    death = death_at_the_end(session, time.time_ns(), since=lease.start)
    if death and death.cause in LASTING:
        with writing(project, session.agent, session.token) as writer:
            # Where hooks are installed the watcher does this, in a way that lets the session take the lease again.
            is_hooked = any(bound.token == session.token for bound in load_sessions(project.home)[:1])
            if writer.holds and not is_hooked:
                writer.release(session.ending_by(death))
