"""A report laid out in time: a lane for each who held Marvin, and the same told as a story. Pure."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple

from marvin_watch import phrases
from marvin_watch.results import Report, RunReport

_MOST_LANES = 6
_FINEST = 0.25  # Percent of the width. What is closer is drawn as one, so that a year draws as fast as a night.
_HELD = ("alive", "late", "starting", "contested")
_GAPS = {"gone": "gap", "idle": "idle", "released": "idle", "unknown": "unwatched", "blind": "unwatched"}
_GAP_WORDS = {"gap": "The work stood still", "idle": "Nobody was at work", "unwatched": "Nobody was watching"}
_LAST_TICK = 74  # Percent. On a phone, a label past this would meet the one at the end.
_WORTH_TELLING = timedelta(minutes=1)
_TICK_MINUTES = (1, 2, 5, 10, 15, 30, 60, 120, 180, 240, 360, 720, *(1440 * days for days in (1, 2, 7, 14, 30, 91)))


class Bar(NamedTuple):
    """In percent of the width."""

    start: float
    end: float


@dataclass
class Lane:
    name: str
    bars: list[Bar] = field(default_factory=list)
    commits: set[float] = field(default_factory=set)
    deaths: set[float] = field(default_factory=set)


class Chapter(NamedTuple):
    start: datetime
    end: datetime
    kind: str  # "held", or a kind of gap.
    who: str
    what: str  # Of a holder, how its term ended, if that is known.
    died: bool = False
    run: RunReport | None = None


class Night(NamedTuple):
    start: datetime
    end: str  # The label at the end of the axis.
    lanes: list[Lane]
    lane_of: dict[str, int]
    gaps: dict[str, list[Bar]]
    ticks: list[tuple[float, str]]
    story: list[Chapter]
    deaths: int
    stood: timedelta


def night_of(report: Report) -> Night | None:
    """None if nobody held Marvin in its window."""
    chapters = sorted((*_runs(report), *_others(report)), key=lambda chapter: chapter.start)
    first = next((number for number, chapter in enumerate(chapters) if chapter.kind in ("held", "gap")), None)
    if first is None:
        return None
    chapters = chapters[first:]
    start = max(chapters[0].start, report.since)
    # The hours after the work ended would squeeze it into a corner.
    end = max(chapter.end for chapter in chapters if chapter.kind in ("held", "gap"))
    end = report.until if report.until - end < _WORTH_TELLING else end
    whole = max(end - start, timedelta(seconds=1))

    def place(instant: datetime) -> float:
        return round(min(max((instant - start) / whole, 0), 1) * 100 / _FINEST) * _FINEST

    names = list(dict.fromkeys(chapter.who for chapter in chapters if chapter.kind == "held"))
    lanes = [Lane(name) for name in names[:_MOST_LANES]]
    if names[_MOST_LANES:]:
        lanes[-1].name = "others"
    lane_of = {name: min(number, _MOST_LANES - 1) for number, name in enumerate(names)}
    gaps: dict[str, list[Bar]] = {}
    for chapter in (each for each in chapters if each.kind == "held" or each.start < end):
        lane = lanes[lane_of[chapter.who]] if chapter.kind == "held" else None
        _add(lane.bars if lane else gaps.setdefault(chapter.kind, []), Bar(place(chapter.start), place(chapter.end)))
        if lane:
            if chapter.died:
                lane.deaths.add(place(chapter.end))
            lane.commits.update(place(commit.at) for commit in (chapter.run and chapter.run.commits) or ())
    story = [each for each in chapters if each.kind == "held" or each.end - each.start >= _WORTH_TELLING]
    stood = sum((each.end - each.start for each in chapters if each.kind in ("gap", "idle")), timedelta())
    ticks = [(place(instant), label) for instant, label in _ticks(start, end) if 4 < place(instant) <= _LAST_TICK]
    last = "now" if end == report.until else end.astimezone().strftime("%H:%M" if whole.days < 3 else "%d %b")
    deaths = sum(chapter.died for chapter in chapters)
    return Night(start, last, lanes, lane_of, gaps, ticks, story, deaths, stood)


def _runs(report: Report) -> Iterator[Chapter]:
    for run in report.runs:
        what, died = "" if run.running else phrases.ending(run), phrases.mood(run) == "trouble"
        yield Chapter(run.started, run.ended or report.until, "held", run.successor, what, died, run)


def _others(report: Report) -> list[Chapter]:
    """The gaps, and the holders that were no run of this machine's."""
    runs = sorted(report.runs, key=lambda run: run.started)
    last_term = next((span for span in reversed(report.spans) if span.state in _HELD), None)
    chapters: list[Chapter] = []
    holding = None  # The chapter of such a holder, until its term is seen to end.
    for span in report.spans:
        begun = bisect_left(runs, span.end, key=lambda run: run.started)
        run = runs[begun - 1] if begun else None
        done = report.finished and (last_term is None or span.start >= last_term.end)
        if span.state in _HELD:
            # A run's term begins a little before its process, and ends a little after.
            if span.state == "starting" or (run and span.start <= (run.ended or report.until)):
                holding = None
            else:
                _extend(chapters, Chapter(span.start, span.end, "held", span.who or "?", ""))
                holding = len(chapters) - 1
            continue
        if span.state == "gone" and span.start > report.since and not (run or _has_begun(chapters)):
            # The holder was already gone when the watcher first looked.
            chapters.append(Chapter(span.start, span.start, "held", span.who or "?", ""))
            holding = len(chapters) - 1
        if holding is not None and span.state in ("gone", "released"):
            died = span.state == "gone"
            release = "finished the work" if done else "stepped down"
            what = phrases.died(span.cause) if died else release
            chapters[holding], holding = chapters[holding]._replace(what=what, died=died), None
        if (kind := _GAPS.get(span.state)) and not (span.state == "released" and (done or (run and run.finished))):
            _extend(chapters, Chapter(span.start, span.end, kind, "", _GAP_WORDS[kind]))
    return chapters


def _has_begun(chapters: list[Chapter]) -> bool:
    return any(chapter.kind in ("held", "gap") for chapter in chapters)


def _extend(chapters: list[Chapter], new: Chapter) -> None:
    last = chapters[-1] if chapters else None
    if last and (last.end, last.kind, last.who, last.what) == (new.start, new.kind, new.who, new.what):
        chapters[-1] = last._replace(end=new.end)
    else:
        chapters.append(new)


def _add(bars: list[Bar], bar: Bar) -> None:
    if bars and bar.start <= bars[-1].end:
        bars[-1] = bars[-1]._replace(end=max(bar.end, bars[-1].end))
    else:
        bars.append(bar)


def _ticks(start: datetime, end: datetime) -> Iterator[tuple[datetime, str]]:
    """At round local times, and few enough for a phone."""
    steps = [timedelta(minutes=minutes) for minutes in _TICK_MINUTES]
    step = next((step for step in steps if (end - start) / step <= 5), steps[-1])
    tick = start.astimezone().replace(hour=0, minute=0, second=0, microsecond=0, tzinfo=None)
    while (instant := tick.astimezone()) < end:
        if instant >= start:
            yield instant, tick.strftime("%H:%M" if step < timedelta(days=1) else "%d %b")
        tick += step
