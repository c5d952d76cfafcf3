"""What an error message says about why a run ended. Each pattern is a family of wordings, not a sentence."""

import re
from datetime import tzinfo

from marvin_watch.agents.errors.reset_time import reset_time
from marvin_watch.agents.errors.screen import unwrapped
from marvin_watch.base.death import THIS_MODEL, Cause, Death
from marvin_watch.base.times import DAY, HOUR, MINUTE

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
