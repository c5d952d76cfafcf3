"""Styled text that can also be printed plain. Nothing here loads Rich unless there is a terminal to draw on."""

import os
import sys
import time
from collections.abc import Sequence
from typing import NamedTuple

from marvin_watch.base.text import plain
from marvin_watch.base.times import SECOND
from marvin_watch.cli.output import print_columns
from marvin_watch.policy.verdict import State

WIDEST_LABEL = 18
COLOURS: dict[str, str] = {
    State.VACANT: "blue",
    State.STARTING: "cyan",
    State.ALIVE: "green",
    State.LATE: "yellow",
    State.GONE: "red",
    State.IDLE: "yellow",
    State.RELEASED: "blue",
    State.CONTESTED: "magenta",
    State.BLIND: "red",
}


class Cell(NamedTuple):
    text: str
    style: str = ""

    @property
    def line(self) -> str:
        return plain(self.text).replace("\n", " ").replace("\t", " ")


Row = Sequence[Cell]


def is_colourful() -> bool:
    return sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def print_line(*cells: Cell) -> None:
    if is_colourful():
        from marvin_watch.cli.views import drawing

        drawing.console().print(drawing.text(*cells))
    else:
        print("".join(cell.line for cell in cells).rstrip())


def print_rows(rows: Sequence[Row], widest_label: int = WIDEST_LABEL) -> None:
    """On a terminal the last column wraps. Elsewhere a row stays one line, for grep."""
    if is_colourful():
        from marvin_watch.cli.views import drawing

        drawing.console().print(drawing.grid(rows, widest_label))
    else:
        print_columns([[cell.line for cell in row] for row in rows])


def local(instant: int, pattern: str) -> str:
    return time.strftime(pattern, time.localtime(max(instant, 0) // SECOND))


def clock(instant: int, now: int) -> str:
    """The time of day, with the date unless that is today's."""
    return local(instant, "%H:%M" if local(instant, "%F") == local(now, "%F") else "%a %d %b %H:%M")
