"""What the watcher's events come to: who held Marvin when, and how long each death lasted. Pure."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import accumulate
from typing import Any, NamedTuple

from marvin_watch.base.times import SECOND
from marvin_watch.channel.timestamps import parse, render
from marvin_watch.policy.verdict import State
from marvin_watch.state.status import rfc_3339
from marvin_watch.state.store import HistoryEvent

UNKNOWN = "unknown"
# Logged after a kill, a sleep or a change of the clock.
_BACK = ("ready", "settling")


class Span(NamedTuple):
    start: int
    end: int
    state: str
    holder: str | None = None
    cause: str | None = None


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
            "spans": [each._asdict() | {"start": shown(each.start), "end": shown(each.end)} for each in self.spans],
            "deaths": [
                outage._asdict()
                | {name: shown(getattr(outage, name)) for name in ("last_heard", "gone_at", "recovered_at")}
                | {"seconds_to_recovery": outage.recovered_at and (outage.recovered_at - outage.gone_at) / SECOND}
                for outage in self.outages
            ],
            "events": [event for _, event in self.events],
        }


def timeline(events: Sequence[HistoryEvent], since: int, now: int, watched_until: int) -> Timeline:
    """`watched_until` is the last instant at which a watcher is known to have run."""
    # Where the clock was set back, the later reading is the better one.
    times = list(accumulate((at for at, _ in reversed(events)), min, initial=now))[:0:-1]
    events = [(at, event) for at, (_, event) in zip(times, events, strict=True)]
    spans = _joined(_spans(events, min(watched_until, now), now))
    unseen = [span for span in spans if span.state in (UNKNOWN, State.BLIND)]
    outages = [
        outage._replace(watched=not _overlaps(unseen, outage.gone_at, outage.recovered_at or now))
        for outage in _outages(events)
        if (outage.recovered_at or now) >= since
    ]
    within = [Span(max(span.start, since), *span[1:]) for span in spans if span.end > since]
    recent = [(at, event) for at, event in events if at >= since]
    return Timeline(since, now, times[0] if times else None, within, outages, recent)


def _spans(events: Sequence[HistoryEvent], watched_until: int, now: int) -> Iterator[Span]:
    current, before = Span(0, 0, UNKNOWN), None
    for at, event in events:
        kind = event["event"]
        if (before, kind) == ("ready", "state"):  # One tick logs both.
            at = current.start
        before = kind
        known_until = at
        if kind in _BACK:
            watched = event.get("last_watched")
            known_until = min(max(parse(watched), current.start), at) if watched else current.start
        yield Span(current.start, known_until, *current[2:])
        if known_until < at:
            yield Span(known_until, at, UNKNOWN)
        if kind == "state":
            current = Span(at, at, event["state"], event["holder"], event["cause"])
        elif kind in ("ready", "stopped"):
            current = Span(at, at, UNKNOWN)
        else:
            current = Span(at, *current[1:])
    last = max(current.start, watched_until)
    yield current._replace(end=last)
    yield Span(last, now, UNKNOWN)


def _joined(spans: Iterator[Span]) -> list[Span]:
    joined: list[Span] = []
    for span in (span for span in spans if span.end > span.start):
        if joined and joined[-1][2:] == span[2:]:
            joined[-1] = Span(joined[-1].start, *span[1:])
        else:
            joined.append(span)
    return joined


def _outages(events: Sequence[HistoryEvent]) -> Iterator[Outage]:
    """Failed launches and restarts of the watcher are part of one outage. Only a holder's own word ends it."""
    outage = None
    for at, event in events:
        state = event["state"] if event["event"] == "state" else None
        if outage is None and state == State.GONE:
            heard, who = event["last_heard"], event.get("who", event["holder"])
            outage = Outage(event["holder"], event["cause"], parse(heard) if heard else None, at, who=who)
        elif outage and (state in (State.ALIVE, State.RELEASED) or event["event"] == "confirmed"):
            yield outage._replace(recovered_at=at, recovered_by=event.get("successor") or event["holder"])
            outage = None
    if outage:
        yield outage


def _overlaps(spans: Sequence[Span], start: int, end: int) -> bool:
    first = bisect_right(spans, start, key=lambda span: span.end)
    return first < len(spans) and spans[first].start < end
