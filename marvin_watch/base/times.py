"""Instants and durations are whole nanoseconds, because signatures cover all nine digits."""

import re
import time

SECOND = 10**9
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
LONGEST = 365 * DAY

_UNITS = {
    word: size
    for size, words in {
        SECOND // 1000: "ms msec millisecond milliseconds",
        SECOND: "s sec secs second seconds",
        MINUTE: "m min mins minute minutes",
        HOUR: "h hr hrs hour hours",
        DAY: "d day days",
        7 * DAY: "w week weeks",
    }.items()
    for word in words.split()
}

_MINUTES_A_DAY = 24 * 60
_CLOCKS_CHANGE_ON = 15  # Every zone changes its offset on a quarter of an hour.


def parse_duration(value: object) -> int:
    """Read "90s", "1h 30m", "30 min" or a number of seconds.

    Not by a library: those we tried read "1.2.3s" as zero or "5mm" as months, and slow a heartbeat down.
    """
    try:
        duration = _nanoseconds(str(value).strip().lower())
    except (ValueError, KeyError):
        duration = -1
    if not 0 <= duration <= LONGEST:
        raise ValueError('not a duration of up to a year; write it like "90s", "30m" or "1h30m"')
    return round(duration)


def _nanoseconds(text: str) -> float:
    if not text[-1:].isalpha():
        return float(text) * SECOND
    # Number, unit, number, unit, ... and an empty end.
    parts = re.split(r"([a-z]+)(?:,? and |,)?", text)
    if parts[-1] or "-" in text:
        raise ValueError
    return sum(float(number) * _UNITS[unit] for number, unit in zip(parts[:-1:2], parts[1::2], strict=True))


def format_duration(duration: int) -> str:
    """A duration for people, in its two largest units: "0.5s", "45s", "1h 30m"."""
    if duration < 10 * SECOND:
        return f"{round(max(duration, 0) / SECOND, 1):g}s"
    units = ((DAY, "d"), (HOUR, "h"), (MINUTE, "m"), (SECOND, "s"))
    parts = []
    for size, letter in [unit for unit in units if duration >= unit[0]][:2]:
        count, duration = divmod(duration, size)
        if count:
            parts.append(f"{count}{letter}")
    return " ".join(parts)


def format_time(instant: int) -> str:
    """An instant for people, in this machine's time zone."""
    return time.strftime("%a %d %b %H:%M:%S %Z", time.localtime(max(instant, 0) // SECOND))


def parse_hours(text: str) -> tuple[int, int]:
    """Of a stretch such as "22:00-07:00": the minute of the day at which it begins, and how many it lasts."""
    if found := re.fullmatch(r"\s*(\d\d?):([0-5]\d)\s*[-\u2013]\s*(\d\d?):([0-5]\d)\s*", text):
        start, end = (int(found[group]) * 60 + int(found[group + 1]) for group in (1, 3))
        if start < _MINUTES_A_DAY and end <= _MINUTES_A_DAY and start != end:
            return start, (end - start) % _MINUTES_A_DAY or _MINUTES_A_DAY
    raise ValueError('must be two different times of day, like "22:00-07:00"')


def next_within(hours: str | None, instant: int) -> int:
    """The first instant from this one on at which the clock shows one of these hours. None is all hours."""
    start, length = parse_hours(hours) if hours else (0, _MINUTES_A_DAY)
    while True:
        clock = time.localtime(max(instant, 0) // SECOND)
        past_start = (clock.tm_hour * 60 + clock.tm_min - start) % _MINUTES_A_DAY
        if past_start < length:
            return instant
        minutes = min(_MINUTES_A_DAY - past_start, _CLOCKS_CHANGE_ON - clock.tm_min % _CLOCKS_CHANGE_ON)
        instant += minutes * MINUTE - instant % MINUTE
