"""A timeline for people."""

import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from marvin_watch.base.text import one_line
from marvin_watch.base.times import DAY, HOUR, MINUTE, SECOND, format_duration
from marvin_watch.cli.views.screen import COLOURS, Cell, Row, clock, is_colourful, local, print_line, print_rows
from marvin_watch.policy.verdict import State
from marvin_watch.report.history import UNKNOWN, Outage, Timeline
from marvin_watch.state.database import HistoryEvent

_PLAIN_WIDTH, _WIDEST, _WIDEST_NAME = 80, 120, 32
_STYLES = {"alert": "yellow", "launch": "cyan", "confirmed": "green", "ended": "magenta", "paused": "yellow"}


# A timeline as lanes of characters: one for each holder, one for the gaps, and one for the unknown.


class _Look(NamedTuple):
    lane: str | None  # None for the holder's own.
    plain: str
    block: str


_GAPS, _UNSEEN = "(nobody)", "(unknown)"
# Where several states fall into one column of a lane, the later one here is drawn. No two differ by colour alone.
_LOOKS: dict[str, _Look] = {
    State.STARTING: _Look(None, ">", "▄"),
    State.ALIVE: _Look(None, "#", "█"),
    State.LATE: _Look(None, "~", "▒"),
    State.CONTESTED: _Look(None, "2", "▓"),
    State.VACANT: _Look(_GAPS, ".", "."),
    State.RELEASED: _Look(_GAPS, "-", "▁"),
    State.IDLE: _Look(_GAPS, "z", "░"),
    State.GONE: _Look(_GAPS, "X", "X"),
    UNKNOWN: _Look(_UNSEEN, "?", "?"),
    State.BLIND: _Look(_UNSEEN, "b", "b"),
}
_MARKS = {"alert": ("alerts", Cell("!", "bold yellow")), "launch": ("launches", Cell("^", "bold cyan"))}
_STEPS = [
    *(count * unit for unit in (SECOND, MINUTE) for count in (1, 2, 5, 10, 15, 30)),
    *(count * HOUR for count in (1, 2, 3, 6, 12)),
    *(count * DAY for count in (1, 2, 7, 14, 30, 90, 365)),
]
_WIDEST_LANE_NAME = 24
_COLUMNS_PER_TICK = 8


def bar(past: Timeline, start: int, width: int, *, blocks: bool) -> Iterator[Row]:
    """Every span takes at least one column, so that no short gap is lost in a long night."""
    spans = [span for span in past.spans if span.end > start]
    holders = [span.who or "" for span in spans if _LOOKS[span.state].lane is None]
    indent = min(max(map(len, [_UNSEEN, *holders])), _WIDEST_LANE_NAME) + 2
    columns = max(width - indent, _COLUMNS_PER_TICK)

    def column(instant: int) -> int:
        return min(max(instant - start, 0) * columns // max(past.until - start, 1), columns - 1)

    names = [*holders, _GAPS, _UNSEEN, *(lane for lane, _ in _MARKS.values())]
    lanes: dict[str, dict[int, Cell]] = {name: {} for name in names}
    for span in sorted(spans, key=lambda span: list(_LOOKS).index(span.state)):
        covered = range(column(span.start), column(span.end - 1) + 1)
        lanes[_LOOKS[span.state].lane or span.who or ""] |= dict.fromkeys(covered, _glyph(span.state, blocks))
    for at, event in past.events:
        if event["event"] in _MARKS:
            lane, mark = _MARKS[event["event"]]
            lanes[lane][column(at)] = mark

    for name, cells in lanes.items():
        if cells:
            label = Cell(one_line(name, _WIDEST_LANE_NAME).ljust(indent), "bold" if name in holders else "dim")
            yield [label, *(cells.get(place, Cell(" ")) for place in range(columns))]
    axis = ""
    for instant, words in _ticks(start, past.until, columns // _COLUMNS_PER_TICK):
        if len(axis) <= column(instant) < columns - len(words):
            axis = f"{axis.ljust(column(instant))}|{words} "
    yield [Cell(" " * indent + axis.rstrip(), "dim")]
    states = [state for state in _LOOKS if any(span.state == state for span in spans)]
    yield [Cell(" " * indent), *(cell for state in states for cell in (_glyph(state, blocks), Cell(f" {state}  ")))]


def _glyph(state: str, blocks: bool) -> Cell:
    return Cell(_LOOKS[state].block if blocks else _LOOKS[state].plain, COLOURS.get(state, "bright_black"))


def _ticks(start: int, end: int, most: int) -> Iterator[tuple[int, str]]:
    """Round times, by the local clock."""
    step = next((step for step in _STEPS if step * most >= end - start), _STEPS[-1])
    offset = time.localtime(end // SECOND).tm_gmtoff * SECOND
    for instant in range(start + -(start + offset) % step, end, step):
        midnight = (instant + offset) % DAY == 0
        yield instant, local(instant, "%d %b" if midnight else "%H:%M" if step >= MINUTE else "%H:%M:%S")


def show_history(project: str, past: Timeline) -> None:
    if past.first_record is None:
        print_line(Cell(f"{project} has no history yet. `marvin-watch watch` records it."))
        return
    start, blocks = max(past.since, past.first_record), is_colourful()
    dates = f"{local(start, '%a %d %b %H:%M')} to {local(past.until, '%a %d %b %H:%M %Z')}"
    shortened = " (all that is on record)" if start > past.since else ""
    print_line(Cell(project, "bold"), Cell(f": {dates}"), Cell(shortened, "dim"))
    print_line()
    width = min(shutil.get_terminal_size().columns, _WIDEST) if blocks else _PLAIN_WIDTH
    for lane in bar(past, start, width, blocks=blocks):
        print_line(*lane)
    print_line()
    print_line(Cell("Deaths" if past.outages else "No deaths were seen.", "bold"))
    if past.outages:
        print_rows([_outage(outage, past.until) for outage in past.outages], _WIDEST_NAME)
    rows = list(_events(past.events))
    for day in dict.fromkeys(day for day, _ in rows):
        print_line()
        print_line(Cell(day, "bold"))
        print_rows([row for its_day, row in rows if its_day == day])


def _outage(outage: Outage, now: int) -> Row:
    heard = outage.last_heard
    cause = outage.cause or (f"silent for {format_duration(outage.gone_at - heard)}" if heard else "silent")
    if outage.recovered_at is not None:
        took = f"{'after' if outage.watched else 'within'} {format_duration(outage.recovered_at - outage.gone_at)}"
        outcome = Cell(f"recovered {took}, by {outage.recovered_by}", "green")
    else:
        verb = "not recovered after" if outage.watched else "no recovery seen in"
        outcome = Cell(f"{verb} {format_duration(now - outage.gone_at)}", "bold red")
    when = Cell(clock(outage.gone_at, now), "dim")
    return when, Cell(outage.who or "-"), Cell(cause, "red"), outcome


def _events(events: list[HistoryEvent]) -> Iterator[tuple[str, Row]]:
    """Each with its day. A holder that is late and comes back is left to the bar."""
    told, logs = None, set()
    for at, event in events:
        kind, text, log = event["event"], event.get("summary") or event["text"], event.get("log")
        label = Cell(kind, _STYLES.get(kind, "dim"))
        if kind == "state":
            news = (event["state"], event["holder"], event.get("who"))
            if event["state"] == State.LATE or news == told:
                continue
            told = news
            label = Cell(event["state"].upper(), f"bold {COLOURS[event['state']]}")
        elif kind == "ready":
            told, text = None, "The watcher started."
        label = label._replace(text=label.text.ljust(len(State.CONTESTED)))  # Alike on every day.
        day = local(at, "%A %d %B %Y")
        yield day, (Cell(local(at, "%H:%M:%S"), "dim"), label, Cell(text))
        if log and log not in logs:
            logs.add(log)
            yield day, (Cell(""), Cell("log", "dim"), Cell(_where(Path(log)), "dim"))


def _where(log: Path) -> str:
    near = log.relative_to(Path.cwd()) if log.is_relative_to(Path.cwd()) else log
    return str(near) if log.exists() else f"{near} (no file)"
