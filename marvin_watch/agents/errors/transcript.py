"""A death at the end of a CLI's transcript."""

from datetime import datetime

from marvin_watch import agents
from marvin_watch.agents.interface import AgentCli
from marvin_watch.agents.records import Record, record_in, text_at
from marvin_watch.base.death import Death
from marvin_watch.base.times import SECOND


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
