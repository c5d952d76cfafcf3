"""A death at the end of a CLI's transcript."""

from datetime import datetime

from marvin_watch import agents
from marvin_watch.agents.dialect import HookEvent, Payload
from marvin_watch.agents.errors.cli_error import CliError
from marvin_watch.agents.interface import AgentCli
from marvin_watch.agents.records import Record, record_in, text_at
from marvin_watch.base.death import Death
from marvin_watch.base.times import SECOND
from marvin_watch.system.files import read_tail


def transcript_death(tail: str, now: int, cli: AgentCli | None = None) -> Death | None:
    """The error that the last turn ended in. None if we do not know it, or the run carried on after it."""
    for line in reversed(tail.split("\n")):
        record = record_in(line) or {}
        for author in [cli] if cli else agents.built_in():
            for event in author.transcript_events(record):
                # "Try again at 2:38 PM" means the first one after it was written, however late we read it.
                death = (
                    event.error.death(min((written_at(record) or now) // SECOND * SECOND, now)) if event.error else None
                )
                return death and death._replace(until=death.until and max(death.until, now), vendor=author.name)
    return None


def written_at(record: Record | None) -> int | None:
    try:
        return round(datetime.fromisoformat(text_at(record, "timestamp")).timestamp() * 1000) * SECOND // 1000
    except (ValueError, OverflowError, OSError):
        return None


def death_at_the_end(cli: str, transcript: str, now: int, since: int = 0) -> Death | None:
    """The error that the transcript ends in, unless it was written before `since`."""
    lines = last_lines(transcript)
    first = next((index + 1 for index in reversed(range(len(lines))) if _is_before(lines[index], since)), 0)
    return transcript_death("\n".join(lines[first:]), now, agents.find(cli))


def death_of(payload: Payload, now: int, last_word: int) -> Death | None:
    """What a failed turn or an ended session died of, if it said."""
    death = death_at_the_end(payload.vendor, payload.transcript, now, since=last_word)
    if payload.moment is HookEvent.FAILURE:  # The transcript has the exact reset, but may not be written yet.
        death = death or CliError(payload.output, payload.why, 429 if payload.why == "rate_limit" else None).death(now)
    elif not death:
        older = death_at_the_end(payload.vendor, payload.transcript, now)
        death = older if older and older.until and older.until > now else None
    return death and death._replace(vendor=payload.vendor or None)


def last_lines(transcript: str) -> list[str]:
    return read_tail(transcript, 256 * 1024).split("\n")


def _is_before(line: str, instant: int) -> bool:
    return (written_at(record_in(line)) or instant) + SECOND // 1000 < instant
