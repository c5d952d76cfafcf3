"""A timeline as lanes of characters: one for each holder, one for the gaps, and one for the unknown."""

import time
from collections.abc import Iterator
from typing import NamedTuple

from marvin_watch.base.text import one_line
from marvin_watch.base.times import DAY, HOUR, MINUTE, SECOND
from marvin_watch.cli.views.screen import COLOURS, Cell, Row, local
from marvin_watch.policy.verdict import State
from marvin_watch.state.history import UNKNOWN, Timeline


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
_WIDEST_NAME = 24
_COLUMNS_PER_TICK = 8


def bar(past: Timeline, start: int, width: int, *, blocks: bool) -> Iterator[Row]:
    """Every span takes at least one column, so that no short gap is lost in a long night."""
    spans = [span for span in past.spans if span.end > start]
    holders = [span.who or "" for span in spans if _LOOKS[span.state].lane is None]
    indent = min(max(map(len, [_UNSEEN, *holders])), _WIDEST_NAME) + 2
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
            label = Cell(one_line(name, _WIDEST_NAME).ljust(indent), "bold" if name in holders else "dim")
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
