"""Deaths that only a transcript shows. Some CLIs fire no hook at a usage limit."""

import time
from contextlib import suppress
from pathlib import Path

from marvin_watch import agents
from marvin_watch.agents.dialect import HookEvent, Payload
from marvin_watch.agents.errors.cli_error import CliError
from marvin_watch.agents.errors.transcript import transcript_death, written_at
from marvin_watch.agents.records import record_in
from marvin_watch.base.death import Cause, Death
from marvin_watch.base.errors import MarvinError
from marvin_watch.base.times import SECOND
from marvin_watch.hooks.lease_view import LeaseView, SessionRole, read_lease_view
from marvin_watch.hooks.payloads import dialect_of
from marvin_watch.hooks.sessions import Session, Sessions, load_sessions, save_sessions
from marvin_watch.memory import notes
from marvin_watch.memory.writer import Writer
from marvin_watch.project.locate import Project
from marvin_watch.system.files import read_tail

_TAIL_BYTES = 256 * 1024
_PRECISION = SECOND // 1000  # Of a transcript's dates.


def followed_transcript(project: Project) -> Path | None:
    """The holder's transcript, if no hook would tell of its limit."""
    with suppress(MarvinError, OSError):  # An unreadable channel has a verdict of its own.
        runs = load_sessions(project.home)
        if _followed_tenure(project, runs, time.time_ns()):
            return Path(runs[0].transcript)
    return None


def record_if_ended(project: Project, now: int) -> Death | None:
    """Release the holder's term if its transcript ends in a usage limit. Takes the home's lock."""
    with project.home.lock():
        runs = load_sessions(project.home)
        if not (tenure := _followed_tenure(project, runs, now)):
            return None
        run = runs[0]
        death = _death_at_the_end(run, now, since=tenure.touched)
        if not death or death.cause is not Cause.USAGE_LIMIT:
            return None
        note = notes.death_note(death)
        Writer(project, run.agent, tenure.local.token, now).release(note)
        save_sessions(project.home, (run._replace(stopped=note), *runs[1:]))
        return death


def death_of(payload: Payload, now: int, last_word: int) -> Death | None:
    """What a failed turn or an ended session died of, if it said."""
    death = _death_at_the_end(payload, now, since=last_word)
    if payload.moment is HookEvent.FAILURE:  # The transcript has the exact reset, but may not be written yet.
        death = death or CliError(payload.output, payload.why, 429 if payload.why == "rate_limit" else None).death(now)
    elif not death:
        older = _death_at_the_end(payload, now)
        death = older if older and older.until and older.until > now else None
    return death and death._replace(vendor=payload.vendor or None)


def _death_at_the_end(source: Payload | Session, now: int, since: int = 0) -> Death | None:
    """The error that the transcript ends in, unless it was written before `since`."""
    lines = read_tail(source.transcript, _TAIL_BYTES).split("\n")
    first = next((index + 1 for index in reversed(range(len(lines))) if _is_before(lines[index], since)), 0)
    return transcript_death("\n".join(lines[first:]), now, agents.find(source.vendor))


def _followed_tenure(project: Project, runs: Sessions, now: int) -> LeaseView | None:
    if not runs or not runs[0].transcript or runs[0].supervised or runs[0].ended:
        return None
    if not dialect_of(runs[0].vendor).silent_at_limit:
        return None
    tenure = read_lease_view(project, now)
    return tenure if tenure and tenure.standing(runs[0], runs) is SessionRole.HOLDING else None


def _is_before(line: str, instant: int) -> bool:
    return (written_at(record_in(line)) or instant) + _PRECISION < instant
