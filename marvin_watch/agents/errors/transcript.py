"""A death at the end of a CLI's transcript."""

from collections.abc import Sequence

from marvin_watch import agents
from marvin_watch.agents.dialect import HookEvent, Payload
from marvin_watch.agents.errors.cli_error import CliError
from marvin_watch.agents.events import ASIDES
from marvin_watch.agents.feed import recent_records, written_at
from marvin_watch.agents.interface import AgentCli
from marvin_watch.agents.records import Record
from marvin_watch.base.death import Death
from marvin_watch.base.times import SECOND

_PRECISION = SECOND // 1000  # Of a transcript's dates.


def transcript_death(records: Sequence[Record], now: int, cli: AgentCli | None = None) -> Death | None:
    """The error that the last turn ended in. None if we do not know it, or the session carried on after it."""
    for record in reversed(records):
        for author in [cli] if cli else agents.built_in():
            for event in author.transcript_events(record):
                if event.kind in ASIDES:
                    continue
                # "Try again at 2:38 PM" means the first one after it was written, however late we read it.
                written = min((written_at(record) or now) // SECOND * SECOND, now)
                death = event.error.death(written) if event.error else None
                return death and death._replace(until=death.until and max(death.until, now), vendor=author.name)
    return None


def death_at_the_end(cli: str, transcript: str, now: int, since: int = 0) -> Death | None:
    """The error that the transcript ends in, unless it was written before `since`."""
    later: list[Record] = []
    for record in recent_records(transcript):
        if (written_at(record) or since) + _PRECISION < since:
            later.clear()
        else:
            later.append(record)
    return transcript_death(later, now, agents.find(cli))


def death_of(payload: Payload, now: int, last_word: int) -> Death | None:
    """What a failed turn or an ended session died of, if it said."""
    death = death_at_the_end(payload.vendor, payload.transcript, now, since=last_word)
    if payload.moment is HookEvent.FAILURE:  # The transcript has the exact reset, but may not be written yet.
        death = death or CliError(payload.output, payload.why, 429 if payload.why == "rate_limit" else None).death(now)
    elif not death:
        older = death_at_the_end(payload.vendor, payload.transcript, now)
        death = older if older and older.until and older.until > now else None
    return death and death._replace(vendor=payload.vendor or None)
