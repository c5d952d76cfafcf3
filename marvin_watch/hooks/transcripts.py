"""Deaths that only a transcript shows. Some CLIs fire no hook when a turn fails."""

import time
from contextlib import suppress
from pathlib import Path

from marvin_watch import agents
from marvin_watch.agents.dialect import HookEvent, Payload
from marvin_watch.agents.errors.cli_error import CliError
from marvin_watch.agents.errors.transcript import transcript_death, written_at
from marvin_watch.agents.records import record_in
from marvin_watch.base.death import LASTING, Death
from marvin_watch.base.errors import MarvinError
from marvin_watch.base.times import SECOND
from marvin_watch.hooks.lease_view import LeaseView, SessionRole, read_lease_view
from marvin_watch.hooks.payloads import dialect_of
from marvin_watch.hooks.sessions import Session, load_sessions, save_sessions
from marvin_watch.memory import notes
from marvin_watch.memory.ending import Ending
from marvin_watch.memory.writer import Writer
from marvin_watch.project.locate import Project
from marvin_watch.system.files import read_tail

_TAIL_BYTES = 256 * 1024
_PRECISION = SECOND // 1000  # Of a transcript's dates.


def followed_transcript(project: Project) -> Path | None:
    """The holder's transcript, if no hook would tell of its limit."""
    with suppress(MarvinError, OSError):  # An unreadable channel has a verdict of its own.
        if (run := _followed(project)) and holders_view(project, time.time_ns()):
            return Path(run.transcript)
    return None


def record_if_ended(project: Project, now: int) -> Death | None:
    """Release the holder's term if its transcript ends in an error that will last. Takes the home's lock."""
    with project.home.lock():
        if not (run := _followed(project)) or not (view := holders_view(project, now)):
            return None
        death = death_at_the_end(run, now, since=view.touched)
        if not death or death.cause not in LASTING:
            return None
        release_for_holder(project, view, run.ending_by(death), now)
        return death


def holders_view(project: Project, now: int) -> LeaseView | None:
    """The lease, if the session that was bound last still holds it."""
    runs, view = load_sessions(project.home), read_lease_view(project, now)
    return view if runs and view and view.standing(runs[0], runs) is SessionRole.HOLDING else None


def release_for_holder(project: Project, view: LeaseView, ending: Ending, now: int, *, ended: bool = False) -> None:
    """Call with the home's lock held."""
    run, *earlier = load_sessions(project.home)
    Writer(project, run.agent, view.local.token, now).release(ending)
    save_sessions(project.home, (run._replace(stopped=notes.spell(ending), ended=ended), *earlier))


def death_of(payload: Payload, now: int, last_word: int) -> Death | None:
    """What a failed turn or an ended session died of, if it said."""
    death = death_at_the_end(payload, now, since=last_word)
    if payload.moment is HookEvent.FAILURE:  # The transcript has the exact reset, but may not be written yet.
        death = death or CliError(payload.output, payload.why, 429 if payload.why == "rate_limit" else None).death(now)
    elif not death:
        older = death_at_the_end(payload, now)
        death = older if older and older.until and older.until > now else None
    return death and death._replace(vendor=payload.vendor or None)


def death_at_the_end(source: Payload | Session, now: int, since: int = 0) -> Death | None:
    """The error that the transcript ends in, unless it was written before `since`."""
    lines = last_lines(source.transcript)
    first = next((index + 1 for index in reversed(range(len(lines))) if _is_before(lines[index], since)), 0)
    return transcript_death("\n".join(lines[first:]), now, agents.find(source.vendor))


def last_lines(transcript: str) -> list[str]:
    return read_tail(transcript, _TAIL_BYTES).split("\n")


def _followed(project: Project) -> Session | None:
    runs = [run for run in load_sessions(project.home)[:1] if run.transcript and not (run.supervised or run.ended)]
    return next((run for run in runs if dialect_of(run.vendor).silent_at_limit), None)


def _is_before(line: str, instant: int) -> bool:
    return (written_at(record_in(line)) or instant) + _PRECISION < instant
