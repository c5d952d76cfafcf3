"""How a term ended."""

from enum import Enum, auto
from typing import NamedTuple

from marvin_watch.base.death import Death


class How(Enum):
    RELEASED = auto()  # The holder stepped down.
    DIED = auto()
    BY_HAND = auto()  # The human ended the session: `/exit`, Ctrl-C, or a terminal closed between turns.
    STOPPED = auto()  # The human ran `stop`.
    DONE = auto()  # The holder ran `done`.


class Ending(NamedTuple):
    how: How = How.RELEASED
    text: str = ""  # The holder's own words: a release's note, or the summary of `done`.
    death: Death | None = None  # Set if it died.


def died(death: Death) -> Ending:
    return Ending(How.DIED, death=death)
