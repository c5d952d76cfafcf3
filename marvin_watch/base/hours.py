"""A stretch of each day by this machine's wall clock, such as "22:00-07:00"."""

import re
import time

from marvin_watch.base.times import MINUTE, SECOND

_DAY = 24 * 60
_CLOCKS_CHANGE_ON = 15  # Every zone changes its offset on a quarter of an hour.


def parse_hours(text: str) -> tuple[int, int]:
    """The minute of the day at which it begins, and how many it lasts."""
    if found := re.fullmatch(r"\s*(\d\d?):([0-5]\d)\s*[-\u2013]\s*(\d\d?):([0-5]\d)\s*", text):
        start, end = (int(found[group]) * 60 + int(found[group + 1]) for group in (1, 3))
        if start < _DAY and end <= _DAY and start != end:
            return start, (end - start) % _DAY or _DAY
    raise ValueError('must be two different times of day, like "22:00-07:00"')


def next_within(hours: str | None, instant: int) -> int:
    """The first instant from this one on at which the clock shows one of these hours. None is all hours."""
    start, length = parse_hours(hours) if hours else (0, _DAY)
    while True:
        clock = time.localtime(max(instant, 0) // SECOND)
        past_start = (clock.tm_hour * 60 + clock.tm_min - start) % _DAY
        if past_start < length:
            return instant
        minutes = min(_DAY - past_start, _CLOCKS_CHANGE_ON - clock.tm_min % _CLOCKS_CHANGE_ON)
        instant += minutes * MINUTE - instant % MINUTE
