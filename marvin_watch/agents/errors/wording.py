"""What an error message says about why a run ended."""

import re
from datetime import tzinfo

from marvin_watch.agents.errors.reset_time import reset_time
from marvin_watch.agents.errors.screen import unwrapped
from marvin_watch.base.death import Cause, Death
from marvin_watch.base.times import MINUTE

_LONGEST_MESSAGE = 4000
_LONGEST_THROTTLE = 10 * MINUTE

_WARNING = (
    r"\b(?:approaching|nearing|nearly|almost|close to|about to|will soon|before you|if you|when you)\b"
    r"[^.·∙]{0,80}|\d ?% (?:of|left|remaining|used)\b[^.·∙]{0,80}"
)
_ALLOWANCE = r"(?:usage|session|hour(?:ly)?|daily|weekly|monthly|spend(?:ing)?|plan|credit|opus|sonnet)"
_STATUS = r"\b(?:status|error|code|http)\W{0,4}"
# The first that matches counts.
_WORDINGS = (
    (
        Cause.CONTEXT,
        r"(?:prompt|input) is too long|context_length_exceeded|maximum context length|ContextOverflow"
        r"|(?:out of room in|exceed\w{0,3}) [\w' ]{0,30}context (?:window|limit|length)"
        r"|context (?:window|limit|length) (?:is |was )?(?:exceeded|full|reached)"
        r"|input token count.{0,30} exceeds",
    ),
    (Cause.THROTTLED, r"per[- ]?(?:minute|second)\b|per min\b"),
    (
        Cause.USAGE_LIMIT,
        r"\b(?:hit|reached|exceeded|exhausted|used up) your (?:[\w'-]{1,20} ){0,4}?"
        r"(?<!rate )(?:limit|quota|allowance)"
        rf"|{_ALLOWANCE} limits? (?:has been |was |is )?(?:reached|exceeded|hit)\b"
        r"|quota (?:has been |was |is )?(?:exceeded|exhausted|reached)"
        r"|insufficient[_ ](?:quota|credits|balance)"
        r"|credit balance is too low|out of (?:extra usage|usage|credits)|usage_limit_(?:reached|exceeded)",
    ),
    (
        Cause.AUTH,
        r"(?:invalid|incorrect|missing|expired) (?:x-)?(?:api[ _-]?key|credentials|bearer)"
        r"|api key (?:is )?(?:not valid|invalid|missing|expired)|not (?:logged|signed) in|run /login"
        r"|(?:log|sign) in again|token (?:has |was |is )?(?:been )?(?:expired|revoked)|set an auth method"
        rf"|must specify the \w{{0,20}}_API_KEY|authentication[_ ](?:error|failed)"
        rf"|401 unauthorized|{_STATUS}401\b",
    ),
    (
        Cause.THROTTLED,
        r"rate[ _-]?limit(?:ed|_error| reached| exceeded)"
        r"|(?:exceed\w{0,2}|hit|reached) [\w' ]{0,30}rate limit"
        r"|too many requests|\boverloaded|\bat capacity|exhausted your capacity|high demand"
        rf"|resource(?:_| has been )exhausted|(?:{_STATUS}|rejected \()(?:429|529)\b",
    ),
)


def cause_of(message: str) -> Cause | None:
    """The cause that a message names. A warning that a limit is near names none."""
    text = re.sub(_WARNING, "", unwrapped(message[:_LONGEST_MESSAGE]), flags=re.IGNORECASE)
    return next((cause for cause, wording in _WORDINGS if re.search(wording, text, re.IGNORECASE)), None)


def death_in(message: str, now: int, zone: tzinfo | None = None, cause: Cause | None = None) -> Death | None:
    """Read a message known to be the run's own error. Pass `cause` if something firmer than words gave it."""
    cause = cause or cause_of(message)
    if cause not in (Cause.USAGE_LIMIT, Cause.THROTTLED):
        return Death(cause) if cause else None
    until = reset_time(message[:_LONGEST_MESSAGE], now, zone)
    # Vendors use the same words for a wait of seconds and of hours.
    if cause is Cause.USAGE_LIMIT or (until is not None and until - now > _LONGEST_THROTTLE):
        return Death(Cause.USAGE_LIMIT, until)
    return Death(cause)
