"""When a limit resets, read by kind and not by sentence, because vendors keep changing the sentence."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, datetime, time, timedelta, timezone, tzinfo

from marvin_watch.agents.errors.screen import unwrapped
from marvin_watch.base.times import DAY, HOUR, MINUTE, SECOND

_JUST_PASSED = 30 * MINUTE
_FURTHEST = 62 * DAY  # Allowances last a month at most. A misreading must not rest a vendor for a year.
_UNITS = {"w": 7 * DAY, "d": DAY, "h": HOUR, "m": MINUTE, "s": SECOND}
_REGIONS = {
    "UTC": ("utc", "gmt", "z"),
    "America/Los_Angeles": ("pt", "pst", "pdt", "pacific"),
    "America/Denver": ("mt", "mst", "mdt"),
    "America/Chicago": ("ct", "cst", "cdt"),
    "America/New_York": ("et", "est", "edt", "eastern"),
    "Europe/London": ("bst",),
    "Europe/Berlin": ("cet", "cest"),
    "Europe/Athens": ("eet", "eest"),
    "Asia/Tokyo": ("jst", "kst"),
}
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")

_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|(?:nov|dec)(?:ember)?)\b\.?"
)
_DAY = r"(?P<day>\d{1,2})(?:st|nd|rd|th)?\b(?!:| ?[ap]\.?m\b)"
_YEAR = r"(?:,? (?P<year>\d{4})\b)?"
_KINDS = (
    r"(?P<epoch>\d{10}(?:\d{3})?)\b",
    r"(?P<year>\d{4})[-/](?P<month>\d\d)[-/](?P<day>\d\d)(?:T(?=\d))?",
    rf"(?P<month>{_MONTH}) {_DAY}{_YEAR}",
    rf"{_DAY} (?:of )?(?P<month>{_MONTH}){_YEAR}",
    r"(?P<weekday>(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?)\b\.?",
    r"(?:(?P<tomorrow>tomorrow)|today|tonight)\b",
    r"(?P<hour>\d{1,2})(?:[:.](?P<minute>\d\d)(?::(?P<second>\d\d))?)? ?(?P<half>[ap])\.?m\b\.?",
    r"(?P<hour>\d{1,2}):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:\.\d{1,9})?)?",
    r"(?P<hour>noon|midnight)\b",
    r"(?P<amount>\d{1,9}(?:\.\d{1,12})?|an?(?= )) ?"
    r"(?P<unit>ms|w(?:eeks?)?|d(?:ays?)?|h(?:(?:ou)?rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?)(?![a-z])",
    r"(?:UTC|GMT)? ?(?P<offset>[+-]\d{1,2}(?::?\d\d)?)\b",
    r"(?P<zone>[a-z]{2,20}(?: ?/ ?[\w+-]{1,30}){1,2}|(?-i:UTC|Z|[A-Z]{1,3}T)|utc|gmt|pacific|eastern)\b",
)
_FILLER = r"[ \\,:=~()\"']|(?:at|on|in|after|by|and|the|next|this|about|around|approximately)\b"
_SPARE_WORD = r"(?!every|each)[a-z]+ "  # "Resets every 5h" gives the window, and not its end.
# A time counts only after a cue: log lines and messages are full of other times.
_CUE = (
    r"(?:reset|renew|refresh|refill|resum|retry|wait)(?:delay|after|[a-z]{0,3})(?:[_-](?:at|after|delay))?"
    r"|\b(?:again|until|till|access|available|back)\b|\|(?=\d{10})"
)
_BARE_SECONDS = r"(?:_(?:in|after)_seconds|(?<=retry)[-_]after)\W{1,4}(\d{1,7})(?![\w:.-]| [a-z])"
_REACH = 160  # How far after its cue a time may end, in characters.

Words = dict[str, str]


def reset_time(text: str, now: int, zone: tzinfo | None = None, window: int | None = None) -> int | None:
    """The instant that follows a cue such as "resets" or "try again"; None if there is none to believe.

    A time that names no zone we know is read in `zone`, by default this machine's. One just passed is `now`.
    `window` is how long this kind of limit can last.
    """
    for parts in _time_words(text):
        with suppress(ValueError, OverflowError, OSError):  # Such as 30 February, or 25 o'clock.
            for instant in _readings(parts, now, zone):
                if (believed := believable(instant, now, window)) is not None:
                    return believed
    return None


def believable(instant: int, now: int, window: int | None = None) -> int | None:
    # A limit of five hours cannot mean the same time tomorrow, so its reset may have passed long ago.
    passed = max(_JUST_PASSED, DAY - window - _JUST_PASSED) if window else _JUST_PASSED
    return min(max(instant, now), now + (window or _FURTHEST)) if -passed <= instant - now <= _FURTHEST else None


def _readings(parts: list[Words], now: int, zone: tzinfo | None) -> Iterator[int]:
    """What the words can mean, earliest first."""
    said = {kind: word for part in reversed(parts) for kind, word in part.items()}
    if "epoch" in said:
        yield int(said["epoch"].ljust(19, "0"))
    elif said.keys() & {"hour", "day", "weekday", "tomorrow"}:
        zone = _zone(said) or zone
        for day in _days(said, datetime.fromtimestamp(now // SECOND, zone).date()):
            for fold in (0, 1):  # When the clocks go back, an hour comes twice.
                yield int(datetime.combine(day, _clock(said), zone).replace(fold=fold).timestamp()) * SECOND
    elif "amount" in said:
        yield now + sum(_duration(part) for part in parts if "amount" in part)


def _duration(part: Words) -> int:
    amount, unit = part["amount"], part["unit"].lower()
    size = SECOND // 1000 if unit == "ms" else _UNITS[unit[0]]
    return size if amount.isalpha() else round(float(amount) * size)


def _days(said: Words, today: date) -> list[date]:
    if "day" in said:
        month = int(said["month"]) if said["month"].isdigit() else _MONTHS.index(said["month"][:3].lower()) + 1
        # Without a year, the one that puts the month nearest to this one.
        year = int(said.get("year", today.year + round((today.month - month) / 12)))
        return [date(year, month, int(said["day"]))]
    days = [today + timedelta(ahead) for ahead in range(-1, 8)]
    if "weekday" in said:
        return [day for day in days if _WEEKDAYS[day.weekday()] == said["weekday"][:3].lower()]
    return [today + timedelta(1)] if "tomorrow" in said else days


def _clock(said: Words) -> time:
    word = said.get("hour", "0").lower()
    hour = int({"midnight": "0", "noon": "12"}.get(word, word))
    if "half" in said and hour <= 12:
        hour = hour % 12 + (12 if said["half"].lower() == "p" else 0)
    return time(hour, int(said.get("minute", 0)), int(said.get("second", 0)))


def _zone(said: Words) -> tzinfo | None:
    if "offset" in said:
        digits = said["offset"][1:].replace(":", "")
        hours, minutes = divmod(int(digits), 100) if len(digits) > 2 else (int(digits), 0)
        return timezone((-1 if said["offset"][0] == "-" else 1) * timedelta(hours=hours, minutes=minutes))
    if "zone" in said:
        from zoneinfo import ZoneInfo  # Slow to import, and seldom needed.

        name = said["zone"].replace(" ", "")
        with suppress(KeyError, ValueError, OSError):
            return ZoneInfo(next((key for key, short in _REGIONS.items() if name.lower() in short), name))
    return None


def _time_words(text: str) -> Iterator[list[Words]]:
    """For each cue such as "resets" or "try again", the parts of the time that follows it."""
    line = re.sub(_BARE_SECONDS, r" in \1s", unwrapped(text), flags=re.IGNORECASE)
    for cue in re.finditer(_CUE, line, re.IGNORECASE):
        if parts := _parts(line[cue.end() : cue.end() + _REACH]):
            yield parts


def _parts(rest: str) -> list[Words]:
    parts: list[Words] = []
    spare_words = 3  # As in "resets for your plan at 5pm".
    while rest:
        if found := _first_match(rest, _FILLER, *_KINDS):
            if words := {kind: word for kind, word in found.groupdict().items() if word}:
                parts.append(words)
        elif not parts and spare_words and (found := _first_match(rest, _SPARE_WORD)):
            spare_words -= 1
        else:
            break
        rest = rest[found.end() :]
    return parts


def _first_match(text: str, *patterns: str) -> re.Match[str] | None:
    # Compiled at first use, and then cached by `re`: a hook that meets no limit pays nothing.
    return next(filter(None, (re.match(pattern, text, re.IGNORECASE) for pattern in patterns)), None)
