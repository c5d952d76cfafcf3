"""What the words of a CLI's error say: its cause, and when a limit resets."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, datetime, time, timedelta, timezone, tzinfo

from marvin_watch.base.death import THIS_MODEL, Cause, Death
from marvin_watch.base.times import DAY, HOUR, MINUTE, SECOND

_ESCAPE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[()][0-9A-Z])")
_BORDER = re.compile("[\u2500-\u259f]")
_APOSTROPHE = re.compile(r"\u2019|\\u2019|\\u0027")  # Curly, or as JSON escapes it.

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

_LONGEST_MESSAGE = 4000
_LONGEST_THROTTLE = 10 * MINUTE

_WARNING = (
    r"\b(?:approaching|nearing|nearly|almost|close to|about to|will soon|before you|if you|when you)\b"
    r"[^.·∙]{0,80}|\d ?% (?:of|left|remaining|used)\b[^.·∙]{0,80}"
)
# The CLI got round whatever it said before this. Advice to do so is no such news.
_CARRIED_ON = (
    r"^.*(?<!try )(?<!by )(?<!consider )(?<!or )"
    r"\b(?:now using|(?:switch(?:ed|ing)|falling back|fell back) (?:to|from)|continuing (?:with|on))\b"
    # The reason may also follow the news. It ends with the sentence, since a later error is a death again.
    r"(?:.{0,60}?(?:\b(?:because|since|as|due to|after)\b|[(:·∙—\u2013]|\\u| - )(?:(?!error\b)(?:[^.]|\.\w)){0,200})?"
)
_FEW_WORDS = r"(?:[\w'./$-]{1,30} ){0,4}?"
_IS = r"(?:(?:has|have|had|is|was|are|were|been|now|already|fully) ){0,3}"
_STATUS = r"\b(?:status|error|code|http)\W{0,4}"

_SPENT = r"(?:hit|reached|exceeded|exhausted|used up|depleted|spent)"
_PERIOD = r"(?:session|(?:\d+|five)[- ]?h(?:our)?|hourly|daily|weekly|monthly)"
_FAMILY = r"(?:opus|sonnet|haiku|fable)"
_PAID_FOR = rf"(?:usage|spend(?:ing)?|billing|plan|credit|subscription|tier|premium|{_PERIOD}|{_FAMILY})"
_ALLOWANCE = rf"(?:{_PAID_FOR} (?:[\w.]{{1,12}} )?(?<!rate )(?:limit|cap)s?|(?<!disk )quotas?|allowance)"
_FUNDS = r"(?:(?:extra |free |included )?usage(?: credits)?|credits?(?: balance)?|balance|funds)"
_CREDENTIAL = (
    r"(?:(?:x-)?api[ _-]?key|credentials?|bearer|login|(?:oauth|login|auth\w{0,10}|sso|your) session"
    r"|(?:oauth|access|refresh|auth\w{0,10}|security|session|id)[ _]token)"
)
_BAD = r"(?:invalid|not valid|no longer valid|incorrect|bad|missing|not found|expired|revoked|disabled|rejected|leaked)"
_PER_MINUTE = r"(?:(?<![a-z])per[-_ ]?(?:min(?:ute)?|second)(?![a-z])|(?-i:PerMinute|\b[RT]PM\b))"
_SENT = r"(?:request(?:[_ ](?:entity|body|size))?|payload|input|prompt|images?(?: dimensions)?|pdf)"
_SWITCHED_OFF = r"(?:disabled|(?:turned|switched) off|not enabled)"
_KEYS_LIMIT = r"(?:(?!rate )\w+ ){0,2}(?:limit|budget)"
_PAYER = r"(?:workspace|organi[sz]ation|account|plan|subscription|seat(?: type)?|tier)"
_ADMITTED = r"(?:allowed|authori[sz]ed|eligible|permitted|entitled|supported|active)"

# The first that matches counts.
_WORDINGS = (
    (
        Cause.CAP,
        r"(?:reached|exceeded) (?:the )?(?:max(?:imum)? (?:number of |session )?(?:turns|steps|budget)|usd budget)"
        r"|max(?:imum)? (?:session )?(?:turns|steps) (?:exceeded|reached)|\bbudget reached",
    ),
    (
        Cause.CONTEXT,
        r"(?:prompt|input|conversation) (?:is |was )?too (?:long|large)|context_length_exceeded|ContextOverflow"
        r"|maximum (?:context|prompt) length|input token count.{0,30} exceeds"
        r"|(?:out of room in|exceed\w{0,3}|reached|too (?:large|long|big) for|fits? in\w{0,2}) [\w' ]{0,30}"
        r"context (?:window|limit|length|size)"
        rf"|context (?:window |limit |length |size ){{0,2}}{_IS}(?:exceeded|full|reached|overflow)"
        r"|compact\w{0,3} (?:is |keeps )?(?:thrashing|fail)|too (?:long|large) to compact|reduce the length"
        r"|\b(?:context|token count)\b.{0,30} exceeds .{0,20}(?:limit|maximum)"
        rf"|\b{_SENT}[_ ]{_IS}too[_ ](?:large|big|long)\b(?!.{{0,120}}{_PER_MINUTE})|{_STATUS}413\b"
        rf"|\b{_SENT} (?:[\w.(),:-]{{1,20}} ){{0,6}}?exceed\w{{0,3}} {_FEW_WORDS}"
        r"(?:max(?:imum)?\b|(?:size|token|dimension) limit)(?!.{0,40}\b(?:rate|retr|time|number of requests|concurren))"
        r"|(?:payload|request|body) size exceeds"
        r"|too (?:many|much) (?:images|media|(?:input|prompt) tokens|total text bytes)"
        r"|exceed\w{0,3} (?:the |your )?model(?:'s)? (?:max(?:imum)? )?token limit|maximum of \d+ (?:images|pdf pages)",
    ),
    (Cause.THROTTLED, _PER_MINUTE),
    (
        Cause.USAGE_LIMIT,
        rf"\b{_SPENT} (?:all (?:of )?)?your {_FEW_WORDS}(?<!rate )(?:limit|credits|usage)"
        rf"|\b{_SPENT} {_FEW_WORDS}{_ALLOWANCE}\b|(?:{_ALLOWANCE}|\b{_FUNDS}) {_IS}{_SPENT}\b"
        r"|(?<!rate )(?<!retry )\blimit reached\W{1,4}(?:it |will )?resets?\b"
        rf"|(?:insufficient|out of|requires?|not enough|no(?! usage))[_ ](?:more |remaining )?(?:quota|{_FUNDS})\b"
        rf"|{_FUNDS} {_IS}(?:too low|insufficient|run out)|usage_?limit_?(?:reached|exceeded|error)"
        rf"|\bused (?:up )?all (?:of )?your\b|\btrial (?:period )?{_IS}(?:ended|expired|over)\b"
        r"|(?:limit|quota|too many).{0,60}(?<![a-z])per[-_ ]?(?:day|week|month)(?![a-z])"
        rf"|\b(?:{_FUNDS}|{_ALLOWANCE}|overages?|usage allocation) {_FEW_WORDS}{_IS}{_SWITCHED_OFF}"
        rf"|{_SWITCHED_OFF} (?:your |the )?(?:{_FUNDS}|overages?)\b|{_ALLOWANCE} {_IS}set to \$?0(?![\d.]*[1-9])"
        rf"|\bkey(?:'s)? {_KEYS_LIMIT} {_IS}{_SPENT}|\bkey {_IS}{_SPENT} its {_KEYS_LIMIT}|budget has been exceeded"
        rf"|(?:payment required|{_STATUS}402\b)(?!.{{0,60}}deactivated)",
    ),
    (
        Cause.AUTH,
        rf"\b(?:{_BAD}|no) (?:\w{{1,20}} )?{_CREDENTIAL}|{_CREDENTIAL} {_FEW_WORDS}{_IS}{_BAD}\b"
        rf"|\btoken {_IS}(?:expired|revoked)|not (?:logged|signed) in|run /login|set an auth method"
        r"|(?:log|sign) ?in again|please (?:log|sign) ?in\b|re-?authenticate|account does not have access"
        r"|(?:failed|unable|could not|cannot) (?:to )?"
        rf"(?:authenticate|(?:load|find|refresh) {_FEW_WORDS}(?:{_CREDENTIAL}|token\b))"
        r"|token refresh fail|could not be refreshed|invalid_grant|must specify the \w{0,20}_API_KEY"
        r"|authentication[_ ](?:error|failed|required)"
        rf"|\b(?:organi[sz]ation|account|workspace|admin\w{{0,7}}|subscription) {_IS}"
        r"(?:disabled|suspended|deactivated|revoked|expired)"
        rf"|\btoken {_FEW_WORDS}{_IS}(?:revoked|invalidated)|\b(?:revoked|invalidated) (?:\w{{1,20}} )?token"
        r"|token_(?:revoked|invalidated|expired)|(?:deactivated|disabled|suspended)_(?:workspace|account|organi)"
        rf"|\b{_PAYER} {_FEW_WORDS}{_IS}(?:not (?:\w+ly )?{_ADMITTED}|no longer {_ADMITTED}|ineligible|unauthori[sz]ed)"
        rf"|\b{_PAYER} (?:does not|doesn.t|no longer) (?:includes?|ha(?:ve|s) access|supports?|allows?)"
        rf"|not (?:\w+ly )?(?:{_ADMITTED}|included|available) (?:in|on|for|with|when using \w+ with) "
        rf"{_FEW_WORDS}{_PAYER}\b"
        rf"|not (?:a member of|authori[sz]ed (?:for|in|to use)) {_FEW_WORDS}{_PAYER}\b|usage_not_included"
        r"|\bto use \w+ with your \w+ plan, upgrade|no active (?:subscription|plan|seat)|restricted to (?:a )?workspace"
        rf"|401 unauthorized|{_STATUS}401\b",
    ),
    (
        Cause.THROTTLED,
        r"rate[ _-]?limit(?:ed|_error|[_ ]reached|[_ ]exceeded)"
        r"|(?:exceed\w{0,2}|hit|reached) [\w' ]{0,30}rate limit"
        r"|too many requests|\boverloaded|\bat capacity|exhausted your capacity|high demand|\bthrottl(?:ed|ing)"
        r"|\bno capacity|limiting requests|concurren\w{1,2} (?:\w+ )?limit|too many concurrent|slow down"
        rf"|resource(?:_| has been | )exhausted|(?:{_STATUS}|rejected \()(?:429|529)\b",
    ),
)
_WINDOWS = (
    (31 * DAY, r"month(?:ly)?"),
    (7 * DAY, r"week(?:ly)?|(?:7|seven)[- ]day"),
    (DAY, r"daily|24[- ]hour"),
    (5 * HOUR, r"session|(?:5|five)[- ]?h(?:our)?"),
    (HOUR, r"hourly"),
)
_LIMIT_WORD = r"(?: [\w.-]{1,30}){0,2} (?:limit|quota|cap|allowance)"
_MODEL = rf"\b({_FAMILY}|[a-z]+-\d+[.-][\w.-]{{0,30}}\w)"  # Or a name and a version, such as "name-2.5-pro".


def strip_ansi(text: str) -> str:
    """The text without colours, links or box borders."""
    return _BORDER.sub(" ", _ESCAPE.sub("", text))


def unwrapped(text: str) -> str:
    """The undressed text on one line, with one kind of space and of apostrophe."""
    line = " ".join(_APOSTROPHE.sub("'", strip_ansi(text)).replace("\\n", " ").split())
    return re.sub(r"(?<=\w-) (?=\w)", "", line)  # Lines also break after a hyphen.


# When a limit resets, read by kind and not by sentence, because vendors keep changing the sentence.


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


# What an error message says about why a run ended. Each pattern is a family of wordings, not a sentence.


def cause_of(message: str) -> Cause | None:
    """The cause that a message names. A warning that a limit is near names none, nor does one that was got round."""
    text = re.sub(f"{_CARRIED_ON}|{_WARNING}", "", unwrapped(message[:_LONGEST_MESSAGE]), flags=re.IGNORECASE)
    return next((cause for cause, wording in _WORDINGS if re.search(wording, text, re.IGNORECASE)), None)


def death_in(message: str, now: int, zone: tzinfo | None = None, cause: Cause | None = None) -> Death | None:
    """Read a message known to be the run's own error. Pass `cause` if something firmer than words gave it."""
    cause = cause or cause_of(message)
    if cause not in (Cause.USAGE_LIMIT, Cause.THROTTLED):
        return Death(cause) if cause else None
    until = reset_time(message[:_LONGEST_MESSAGE], now, zone, window_in(message))
    # Vendors use the same words for a wait of seconds and of hours.
    if cause is Cause.USAGE_LIMIT or (until is not None and until - now > _LONGEST_THROTTLE):
        return Death(Cause.USAGE_LIMIT, until, model=model_in(message))
    return Death(cause)


def window_in(message: str) -> int | None:
    """How long the kind of limit that it names can last. Of several, the longest."""
    text = _plain(message)
    return next((window for window, kind in _WINDOWS if re.search(rf"\b(?:{kind}){_LIMIT_WORD}", text)), None)


def model_in(message: str) -> str | None:
    """The model whose limit it is, as against one that the message only recommends."""
    own = rf"{_MODEL}(?:{_LIMIT_WORD}|(?: [\d.]+)? requires)|(?:limit|quota)(?: \w+)? (?:for|on) (?:model )?{_MODEL}"
    found = re.search(rf"{own}|\bmodel: {_MODEL}|\b(?:on|for) ({THIS_MODEL}) model", _plain(message))
    return next(filter(None, found.groups())) if found else None


def _plain(message: str) -> str:
    return unwrapped(message[:_LONGEST_MESSAGE]).lower()
