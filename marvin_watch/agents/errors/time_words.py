"""Finds the words that say when to come back, and sorts them by kind."""

import re
from collections.abc import Iterator

from marvin_watch.agents.errors.screen import unwrapped

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")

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


def time_words(text: str) -> Iterator[list[Words]]:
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
