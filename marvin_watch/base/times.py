"""Instants and durations are whole nanoseconds, because signatures cover all nine digits."""

import time

SECOND = 10**9
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
LONGEST = 365 * DAY


def parse_duration(value: object) -> int:
    """Read "90s", "1h 30m", "30 min" or a number of seconds."""
    import pytimeparse2  # Not needed by a heartbeat with default settings.

    # "1:30" is left out: people mean hours or minutes by it.
    readable = isinstance(value, str | int | float) and not isinstance(value, bool) and ":" not in str(value)
    seconds = pytimeparse2.parse(str(value).strip()) if readable else None
    if not isinstance(seconds, int | float) or not 0 <= seconds <= LONGEST / SECOND:
        raise ValueError('not a duration of up to a year; write it like "90s", "30m" or "1h30m"')
    return round(seconds * SECOND)


def span(duration: int) -> str:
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


def moment(instant: int) -> str:
    """An instant for people, in this machine's time zone."""
    return time.strftime("%a %d %b %H:%M:%S %Z", time.localtime(max(instant, 0) // SECOND))
