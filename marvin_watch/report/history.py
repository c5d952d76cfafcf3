"""What the watcher's events come to: who held Marvin when, and how long each death lasted. Pure."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

from marvin_watch.base.times import SECOND
from marvin_watch.ferryman.timestamps import parse, render
from marvin_watch.policy.verdict import State
from marvin_watch.report.status import rfc_3339
from marvin_watch.state.database import HistoryEvent

UNKNOWN = "unknown"
_UNSEEN = (UNKNOWN, None, None, None)
# Logged after a kill, a sleep or a change of the clock.
_BACK = ("ready", "settling")
_RECOVERED = (State.ALIVE, State.RELEASED)


class Span(NamedTuple):
    start: int
    end: int
    state: str
    holder: str | None = None
    cause: str | None = None
    who: str | None = None  # The holder as a person would name it.


class Outage(NamedTuple):
    holder: str | None
    cause: str | None  # None if it only fell silent.
    last_heard: int | None
    gone_at: int
    recovered_at: int | None = None
    recovered_by: str | None = None
    watched: bool = True  # All the way. If not, the recovery may have come sooner than it was seen.
    who: str | None = None  # The holder as a person would name it.


class Timeline(NamedTuple):
    since: int
    until: int
    first_record: int | None
    spans: list[Span]
    outages: list[Outage]
    events: list[HistoryEvent]

    def as_json(self, project: str) -> dict[str, Any]:
        shown = cache(rfc_3339)  # One span's end is the next one's start.
        return {
            "project": project,
            "since": render(self.since),
            "until": render(self.until),
            "spans": [
                {"start": shown(start), "end": shown(end), "state": state, "holder": holder, "cause": cause, "who": who}
                for start, end, state, holder, cause, who in self.spans
            ],
            "deaths": [
                outage._asdict()
                | {
                    "last_heard": shown(outage.last_heard),
                    "gone_at": shown(outage.gone_at),
                    "recovered_at": shown(outage.recovered_at),
                    "seconds_to_recovery": outage.recovered_at and (outage.recovered_at - outage.gone_at) / SECOND,
                }
                for outage in self.outages
            ],
            "events": [event for _, event in self.events],
        }


def timeline(events: Sequence[HistoryEvent], since: int, now: int, watched_until: int) -> Timeline:
    """`watched_until` is the last instant at which a watcher is known to have run."""
    # Where the clock was set back, the later reading is the better one.
    events, earliest = list(events), now
    for number in reversed(range(len(events))):
        at, event = events[number]
        if at > earliest:
            events[number] = (earliest, event)
        else:
            earliest = at
    spans = _joined(_spans(events, min(watched_until, now), now))
    unseen = [span for span in spans if span.state in (UNKNOWN, State.BLIND)]
    outages = [
        outage._replace(watched=False) if _overlaps(unseen, outage.gone_at, outage.recovered_at or now) else outage
        for outage in _outages(events)
        if (outage.recovered_at or now) >= since
    ]
    within = [span if span.start >= since else span._replace(start=since) for span in spans if span.end > since]
    recent = [each for each in events if each[0] >= since]
    return Timeline(since, now, events[0][0] if events else None, within, outages, recent)


def _spans(events: Sequence[HistoryEvent], watched_until: int, now: int) -> Iterator[Span]:
    start, latest, before = 0, 0, None
    current: tuple[str, str | None, str | None, str | None] = _UNSEEN
    for at, event in events:
        kind = event["event"]
        if kind == "state":
            at = latest if before == "ready" else at  # One tick logs both.
            yield Span(start, at, *current)
            start, current = at, (event["state"], event["holder"], event["cause"], _who(event))
        elif kind == "stopped":
            yield Span(start, at, *current)
            start, current = at, _UNSEEN
        elif kind in _BACK:
            watched = event.get("last_watched")
            known_until = min(max(parse(watched), latest), at) if watched else latest
            yield Span(start, known_until, *current)
            yield Span(known_until, at, UNKNOWN)
            start, current = at, _UNSEEN if kind == "ready" else current
        latest, before = at, kind
    last = max(latest, watched_until)
    yield Span(start, last, *current)
    yield Span(last, now, UNKNOWN)


def _joined(spans: Iterator[Span]) -> list[Span]:
    joined: list[Span] = []
    for span in (span for span in spans if span.end > span.start):
        if joined and joined[-1].who != span.who and _is_named_by(joined[-1], span):
            joined[-1] = joined[-1]._replace(who=span.who)
        if joined and joined[-1][2:] == span[2:]:
            joined[-1] = Span(joined[-1].start, *span[1:])
        else:
            joined.append(span)
    return joined


def _is_named_by(before: Span, span: Span) -> bool:
    """An agent is in charge a moment before its first hook says which CLI it is."""
    is_unnamed = before.state == State.ALIVE and before.who == before.holder
    return is_unnamed and span.holder == before.holder and span.state != State.STARTING


def _who(event: dict[str, Any]) -> str | None:
    who: str | None = event.get("who") or event["holder"]  # 0.1.0 logged no `who`.
    return who


def _outages(events: Sequence[HistoryEvent]) -> Iterator[Outage]:
    """Failed launches and restarts of the watcher are part of one outage. Only a holder's own word ends it."""
    outage = None
    for at, event in events:
        kind = event["event"]
        state = event["state"] if kind == "state" else None
        if outage is None and state == State.GONE:
            heard, who = event["last_heard"], _who(event)
            outage = Outage(event["holder"], event["cause"], parse(heard) if heard else None, at, who=who)
        elif outage and (kind == "confirmed" or state in _RECOVERED):
            yield outage._replace(recovered_at=at, recovered_by=event.get("successor") or event["holder"])
            outage = None
    if outage:
        yield outage


def _overlaps(spans: Sequence[Span], start: int, end: int) -> bool:
    first = bisect_right(spans, start, key=lambda span: span.end)
    return first < len(spans) and spans[first].start < end
