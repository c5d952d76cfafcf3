"""Ferryman's timestamps: RFC 3339 to the nanosecond, rendered one way in JSON and another when signed."""

import re
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Annotated

from marvin_watch.base.times import SECOND

Instant = Annotated[int, "nanoseconds since 1970"]

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_ONE_SECOND = timedelta(seconds=1)
_TWO = [f"{number:02}" for number in range(60)]
# Years 1000 to 8999, so that no sum of ours leaves the calendar.
_RFC_3339 = re.compile(r"([1-8]\d{3}-\d\d-\d\d)[Tt ](\d\d:\d\d:\d\d)(?:\.(\d+))?([Zz]|[+-]\d\d:\d\d)", re.ASCII)


def parse(text: str) -> Instant:
    match = _RFC_3339.fullmatch(text)
    if not match:
        raise ValueError("not an RFC 3339 time with a zone")
    day, clock, fraction, zone = match.groups("")
    seconds = (datetime.fromisoformat(f"{day}T{clock}{zone.upper()}") - _EPOCH) // _ONE_SECOND
    return seconds * SECOND + int(fraction[:9].ljust(9, "0"))


def render(instant: Instant, zone: str = "Z") -> str:
    seconds, nanoseconds = divmod(instant, SECOND)
    minutes, second = divmod(seconds, 60)
    days, minute = divmod(minutes, 24 * 60)
    fraction = f".{nanoseconds:09}"
    while fraction.endswith("000"):
        fraction = fraction[:-3]
    return f"{_day(days)}T{_TWO[minute // 60]}:{_TWO[minute % 60]}:{_TWO[second]}{fraction.rstrip('.')}{zone}"


@lru_cache(maxsize=512)
def _day(number: int) -> str:
    return (_EPOCH + timedelta(days=number)).date().isoformat()


def as_signed(instant: Instant) -> str:
    return render(instant, "+00:00")
