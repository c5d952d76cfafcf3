"""Giving the holder what the human has said with `tell`. Loaded only once something has been said."""

import time
from contextlib import suppress

from marvin_watch.base.errors import MarvinError
from marvin_watch.base.times import SECOND, format_duration
from marvin_watch.channel.signatures import Keyring
from marvin_watch.handoff.quoting import quoted
from marvin_watch.hooks.activity import load_activity, save_activity
from marvin_watch.hooks.lease_view import read_lease_view
from marvin_watch.hooks.sessions import load_sessions
from marvin_watch.memory import messages
from marvin_watch.memory.lease import Lease
from marvin_watch.memory.messages import Message
from marvin_watch.memory.own_records import messages_changed
from marvin_watch.memory.terms import load_term
from marvin_watch.project.locate import Project
from marvin_watch.project.trust import read_membership

_LEAD = "marvin-watch: A message from the human, who gave you this work. It holds over what they said before."
_ROOM = 8_500  # Bytes, within what every CLI lets a hook say.
_SETTLED = 2 * SECOND  # Two changes closer than this may leave a folder with one date.


def deliver_to_run(project: Project, token: str | None) -> str:
    """For a run that is known only by its token."""
    return deliver(project, term) if (term := waits_for_run(project, token, time.time_ns())) else ""


def waits_for_run(project: Project, token: str | None, now: int) -> str:
    """That run's term, if it has yet to hear a message. This writes nothing and takes no lock."""
    local = load_term(project.home)
    if not (token and token == local.token and messages_changed(project)):
        return ""
    lease = _held(project, local.term, now)
    return local.term if lease and _unheard(project, read_membership(project).keyring, lease) else ""


def deliver_without_hooks(project: Project, term: str) -> str:
    """Where there are hooks it is left to them: a command may be a subagent's, or its output cut."""
    hooked = any(run.term == term and not run.ended for run in load_sessions(project.home)[:1])
    return "" if hooked else deliver(project, term)


def deliver(project: Project, term: str) -> str:
    """For the holder of that term: the oldest unheard messages that fit, which now count as heard."""
    text, now = "", time.time_ns()
    with suppress(MarvinError, OSError), project.home.lock():  # They wait for the next call.
        changed = messages_changed(project)
        if not (lease := _held(project, term, now)):
            return ""
        keyring = read_membership(project).keyring
        waiting = _unheard(project, keyring, lease)
        given = waiting[:1]
        while len(given) < len(waiting) and len(_in_words(waiting[: len(given) + 1], now).encode()) <= _ROOM:
            given = waiting[: len(given) + 1]
        if given:
            messages.note_heard(project, keyring, lease.agent, given, now)
            text = _in_words(given, now)
        activity = load_activity(project.home)
        if given == waiting and activity.messages_read != changed and abs(now - changed) > _SETTLED:
            save_activity(project.home, activity._replace(messages_read=changed))
    return text


def _held(project: Project, term: str, now: int) -> Lease | None:
    lease_view = read_lease_view(project, now)
    return lease_view.lease if lease_view and lease_view.lease.term == term and not lease_view.lease.released else None


def _unheard(project: Project, keyring: Keyring, lease: Lease) -> list[Message]:
    heard = messages.heard(project, keyring)
    return [each for each in messages.said(project, keyring, lease) if each.id not in heard]


def _in_words(given: list[Message], now: int) -> str:
    return "\n\n".join([_LEAD, *(f"{format_duration(max(now - at, 0))} ago:\n{quoted(text)}" for at, _, text in given)])
