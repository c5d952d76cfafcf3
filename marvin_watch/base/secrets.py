"""Finding keys, tokens and passwords in free text, by their shape or by the name that they are given.

The text can be long and hostile, so no pattern looks far ahead from a place where it may fail.
"""

import re
from collections.abc import Iterable, Iterator
from enum import Enum, auto
from functools import lru_cache
from itertools import chain
from typing import Any

MASK = "[masked]"

Span = tuple[int, int]

_PEM_BEGIN = r"(?:-----BEGIN|---- BEGIN) [A-Z0-9 ]{0,40}PRIVATE KEY(?: BLOCK)? ?-{4,5}"
_PEM_LINE = r"""(?:\\[nr]|[\s"',+]|[\w-]{1,20}: [^\n]{1,80}\n){0,40}+[A-Za-z0-9+/=]{16,}+"""
_PEM_REST = r"(?s:(?!BEGIN ).){0,20000}?END [A-Z0-9 ]{0,40}PRIVATE KEY(?: BLOCK)? ?-{4,5}"
_VENDOR_TOKENS = (
    r"(?:gh[pousr]_[A-Za-z0-9]{16}|github_pat_\w{20}|gl(?:pat|dt|rt|ptt|cbt|oas|agent)-[\w-]{16})[\w-]*",
    r"(?:sk-(?:ant|proj|or|svcacct|admin)-[\w-]{12}|[sr]k_(?:live|test)_[A-Za-z0-9]{10}|pypi-AgE[\w-]{20})[\w-]*",
    r"(?:xox[a-z]|xapp)-\d[\w-]{9,}",
    r"(?:sk-|hf_|npm_|xai-|gsk_|tk_|whsec_|r8_|pplx-|sbp_|ntn_|lin_api_|do[opr]_v1_|shp(?:at|ss|ca)_)[A-Za-z0-9]{24,}",
    r"(?:AIza|GOCSPX-|ya29\.|hv[sb]\.|dckr_pat_|sq0(?:csp|atp)-|tskey-|glsa_|sntry[su]_|ATATT3|PMAK-)[\w-]{24,}",
    r"(?:AKIA|ASIA)[A-Z0-9]{16}\b",
    r"SG\.[\w-]{16,32}\.[\w-]{16,}",
    r"AGE-SECRET-KEY-1[A-Z0-9]{20,}",
    r"dapi[0-9a-f]{32}",
)
_VENDOR_TOKEN = rf"(?:(?<![A-Za-z0-9])|(?<=\\[nt]))(?:{'|'.join(_VENDOR_TOKENS)})"

# Each rule is words of which the text must hold one, and a pattern whose last group is the secret.
# The words spare a hook the time to compile patterns that cannot match.
_WORDS_BETWEEN = r"(?:[ \t\\\n]{1,12}+[^\s|;&]{1,200}+){0,12}?[ \t\\\n]{1,12}+"
_ARGUMENT = r"""(?:"([^"\n]{1,200})"|'([^'\n]{1,200})'|([^\s"'`-][^\s"'`]*(?<![;,])))"""
_SHAPES = (
    ("private key", rf"({_PEM_BEGIN}(?:{_PEM_REST}|(?:{_PEM_LINE})++))"),
    ("private-lines", r"Private-Lines: \d{1,3}\s{1,2}((?:[\w+/=]{20,}\s?)+)"),
    ("eyj", r"(?<![\w-])(eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*)"),
    (":", r"(?<!\d)(\d{8,10}:AA[\w-]{30,})"),  # A Telegram bot's token.
    ("hook", r"(?:hooks\.slack\.com/(?:services|workflows|triggers)|discord(?:app)?\.com/api/webhooks)/([\w/-]{10,})"),
    ("webhookb2", r"/webhookb2/([\w@/-]{20,})"),
    ("://", r"""://[^\s/:]{0,100}+:(?!\d{1,5}[/?#])([^\s"'<>]{1,200}?)@(?!sha256:)(?=[\w\[][^\s@/]{0,200}+(?!@))"""),
    ("@tcp(", r":([^\s:]{1,100})@tcp\("),
    ("sqlplus", r"\bsqlplus (?:-\w )?\w{1,40}/(\S{1,100}?)(?:@[\w./:-]+)?(?!\S)"),
    (" the password| my password", r"(?<!\S)(?=\S{0,40}\d)(?=\S{0,40}[A-Za-z]{2})(\S{7,100}+) "
     r"(?:as|is) (?:the|my) password(?![ -]\w)"),
    ("getenv(|environ.get(", r"(?:getenv|environ\.get)\("
     r"""["']\w{0,40}(?:PASSWORD|SECRET|TOKEN)["'], ?["']([^"'\n]+)"""),
    ("secret set", rf"\bsecret set{_WORDS_BETWEEN}(?:--body|-b) {_ARGUMENT}"),
    ("://", r"(?:https?)://((?=[A-Za-z]{0,40}\d)[A-Za-z0-9]{12,200}+)@"),
    ("authorization", r"""(?i)authorization[\\"'\]]{0,3} ?[:=,] {0,3}[\\"'`]{0,2}(?:basic|bearer|token|bot|apikey) """
     r"(?!(?:token|auth|authentication|header|scheme)\b)([\w.~+/=:-]+)"),
    ("bearer", r"(?i)\bbearer (?=[\w.~+/=-]{0,60}\d)([\w.~+/=-]{10,})"),
    ("basic", r"\bBasic (?=[a-zA-Z]{0,20}[a-z][A-Z\d]{2})([A-Za-z0-9+/]{12,}+={0,2})(?![\w.-])"),
    ("cookie", r"""(?i)\bcookie["']?: ?["']?(?=[\w.-]{1,60}=)([^\n"']+)"""),
    ("mysql|mariadb|7z|rar", rf"\b(?:mysql\w{{0,8}}|mariadb[\w-]{{0,8}}|7za?|(?:un)?rar){_WORDS_BETWEEN}-p{_ARGUMENT}"),
    ("sshpass", rf"\bsshpass -p ?{_ARGUMENT}"),
    ("login|mongo|twine", rf"\b(?:(?:docker|podman|az|oc|cf|registry) login|mongo[a-z]{{0,7}}|twine upload)"
     rf"{_WORDS_BETWEEN}-p {_ARGUMENT}"),
    ("redis-cli", rf"\bredis-cli{_WORDS_BETWEEN}-a {_ARGUMENT}"),
    ("sqlcmd|bcp|zip|mosquitto", rf"\b(?:sqlcmd|bcp|(?:un)?zip|mosquitto_[ps]ub){_WORDS_BETWEEN}-P ?{_ARGUMENT}"),
    ("ldap", rf"\bldap[a-z]{{3,6}}{_WORDS_BETWEEN}-w {_ARGUMENT}"),
    ("curl|http|smbclient", rf"\b(?:curl|https?|smbclient){_WORDS_BETWEEN}"
     r"(?:-[a-zA-Z]{0,4}[uU]|-a|--(?:proxy-)?user|--auth)[ =]?"
     r"""(?:"[^\s:"]{0,100}:([^"\n]{1,200})"|'[^\s:']{0,100}:([^'\n]{1,200})'|"""
     rf"""[\w.@$-]{{0,100}}[:%](?!//){_ARGUMENT})"""),
    ("-stdin|sudo -s", rf"\becho (?:-n )?{_ARGUMENT} ?\| ?(?:sudo -S|[^\n|]{{0,100}}--password-stdin)"),
    (" pass:", rf"-pass(?:in|out|word)? pass:{_ARGUMENT}"),
    ("identified", r"(?i)\bidentified (?:with \w{1,40} )?by '([^'\n]{1,200})'"),
    ("auth", r"""(?i)auth ?[=(] ?\(?["'][^"'\n]{1,100}["'], ?["']([^"'\n]{1,200})["']\)"""),
    ("</", r"(?i)<\w{0,30}(?:password|passphrase|secret|token|apikey)>([^<\n]{1,500})</"),
    ("value", r"""(?i)(?:password|_pass|secret|token|api_?key)["']?,?\s{1,40}["']?value["']?[:=] ?""" + _ARGUMENT),
    ("password(", r"""(?i)password\(["']([^"'\n]{3,200})["']\)"""),
    ("define(|setenv(", r"""(?:define|setenv)\(["']\w{0,40}(?:PASSWORD|SECRET|TOKEN|_KEY)["'], ?""" + _ARGUMENT),
    ("env ", rf"\bENV \w{{0,40}}(?:PASSWORD|_PASS|SECRET|TOKEN) {_ARGUMENT}"),
    ("htpasswd", rf"\bhtpasswd -[a-zA-Z]{{0,3}}b[a-zA-Z]{{0,3}} \S{{1,200}} \S{{1,100}} {_ARGUMENT}"),
    (" / ", r"(?i)\b(?:log ?in|sign in|credentials|creds)(?::| as| with| is| are) \S{1,100} / (?=\S{0,60}\d)(\S{6,})"),
    ("login", r"\blogin \S{1,100}\s{1,9}password (\S{4,200})[ \t]*(?:\n|\Z)"),  # As in .netrc.
)  # fmt: skip

_NAME_ENDS = "pass|pw|secret|token|key|auth|cred|sig|session|pat|pin|salt"
_NAME = rf"(?i)(?<![\w.-])(?=[\w.-]{{0,80}}?(?:{_NAME_ENDS}))[\w.-]{{2,100}}+"
_LINK = (
    r"""(?i)(?:'s(?= )|[\\"'`\]*]{0,3}+)(?:(?P<equals>=(?![=>]))|[ \t]{0,20}"""
    r"(?P<spaced>: str(?:ing)? =|:=|=>|={1,3}|:(?!:))\*{0,2}[ \t]{0,20}"
    r"|(?P<said>(?: (?:for|of|to|on|in)(?: [^\s:]{1,40}){1,4}?)?(?: is now| is| was| to|:| =| -):? {1,3})|[ \t]{1,8})"
)
# Of a value without quotes, only the start is judged.
_VALUE = r"""[bfr]?(?P<quote>\\?["'`])(?P<quoted>[^\n]*?)(?<!\\)(?P=quote)|[\\"'`]{0,2}(?P<bare>\S{1,80})"""
# A password can hold `&` and `;`, so these end it only where another setting follows.
_VALUE_END = (
    r"""\s|[;,&][A-Za-z_]{4,40}=|;(?i:uid|ssl)=|;[A-Z][a-z]{1,20} [A-Za-z ]{1,20}=|\\{1,2}n|\\?["'`](?:[\s,;:)}\]]|$)"""
)
_REFERENCE = (
    r"\$(?:[A-Z_]+\d?|[A-Z][A-Z\d]*_\w+|[a-z_]+|\d|env:\w+)|\$[({].*|\{\{.*"
    r"|\{(?:[A-Za-z_.]*|[A-Z_\d]+)\}?|<(?:[A-Za-z_-]*|[\w -]*>)|%\(?\w+(?:%|\)s)|%s"
    r"|[*.x…•]+|[^\w]{1,2}"
    r"|\[masked\]?.*|\[?(?i:redacted)\]?|(?i:true|false|none|null|nil|undefined|yes|no|on|off)"
    r"|\d{2,5}:\d{2,5}"
)
_CODE = (
    r"[A-Za-z_][A-Za-z_.:]*\d{0,2}(?:\(|\(\).*|\([\w\"'.]+[),].*|\([a-z_.]+|[(\[][\"'].*|\[[A-Za-z_]+\]?)"
    r"|[a-z_]+\.[a-z_.]*(?:password|token|secret|key)"
    r"|(?:self|this|os|env|process|settings|config|cfg|args|var|req|request|secrets|user|opts|options)\.[\w.]+!?"
    r"|(?:~|\.{1,2}|\$\w+)/.*|(?:/[a-z_.][\w.-]*){2,}/?|[A-Z]:\\.*|[\w./-]+\.(?:pem|key|json|txt|env|ya?ml|p12|pub)"
    r"|(?:https?|op|vault|file)://.*|arn:.*|/(?:srv|tmp|app|root|work)|\w+Error|value=.*|0x[0-9a-fA-F]{40}"
    r"|[Tt]est(?:_\w+|[A-Z][a-z]\w+)|id=.*"
)
_TERM = (
    r"(?i)(?:s3|k8s|bcrypt|cl|o|sha|md|aes|rsa|base|utf|oauth|argon|pbkdf|ed|x|hs|rs|es|pkcs|rfc|iso|tls|v|u?int|ipv|http|blake)"
    r"\d+(?:[a-z]{0,3}\d?|bucket|hashed|encoded)|\d+(?:bits?|bytes?|chars?|days?|hours?|min|mins|minutes)"
)
_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-"
_DESCRIBES = (
    "str string text bytes int bool boolean any secretstr optional required missing empty invalid incorrect wrong "
    "expired hashed unchanged unknown hidden password varchar todo tbd await new not the flag option argument and or"
)

_PASSWORD = ("password", "passwd", "passphrase", "passcode", "pwd", "dbpass", "sshpass", "storepass", "keypass")
_SUFFIXES = "prod production staging dev test live old new value base b64 hex data str"
_SECRET_KEYS = (
    "api secret private priv access account license licence encryption signing master subscription auth app "
    "application client service admin shared role webhook hmac jwt"
)
_NO_SECRET_KEYS = (
    "partition primary foreign sort cache idempotency object s3 row hash range public pub publishable unique "
    "routing dedup dedupe shard lookup project issue message index file storage kms host site group"
)
_DOUBTFUL_NAMES = "pass authorization auth credential credentials creds sig signature sessionid pat pin salt"
_NO_SECRET_TOKENS = "page next continuation max pad eos bos unk sep cls mask start end stop design cancellation per"
_NO_PASSWORDS = "first second third last single multi one two render low high must should tests test all"
_TELLING_WORDS = frozenset(f"{_SECRET_KEYS} {_NO_SECRET_KEYS} {_NO_PASSWORDS}".split())


class _Name(Enum):
    PASSWORD = auto()  # Its value can be any word.
    KEY = auto()  # The same if it is assigned, but code and prose use these names for much else.
    DOUBTFUL = auto()  # Only a value that looks made up is a secret.


def masked(text: str) -> str:
    """For a successor, a peer or the human: the task's links, ids, digests and paths stay."""
    tokens = (match.span() for match in re.finditer(_VENDOR_TOKEN, text))
    return _without(text, chain(tokens, _shaped(text), _named(text), _aws_keys(text)))


def masked_widely(text: str) -> str:
    """For an alert service: long random words go too, though most are only ids. A commit's name stays."""
    text = masked(text)
    words = (word.span() for word in re.finditer(r"[\w+/-]{32,}=*", text) if _is_random(word[0]))
    digits = (word.span() for word in re.finditer(r"\b[0-9a-fA-F]{32,}+\b", text) if len(word[0]) != 40)
    return _without(text, chain(words, digits))


def masked_data(data: dict[str, Any]) -> dict[str, Any]:
    """A JSON object with each of its texts masked."""
    return {name: _masked_value(value) for name, value in data.items()}


def holds_key(text: str) -> bool:
    """Only what cannot be mistaken: a private key with its body, or a vendor's token."""
    return bool(re.search(_PEM_BEGIN + _PEM_LINE, text) or re.search(_VENDOR_TOKEN, text))


class KeyLines:
    """Masks the body of a private key in text that comes a line at a time, where `masked` cannot see it whole."""

    def __init__(self) -> None:
        self._in_key = False

    def masked(self, line: str) -> str:
        if self._in_key and re.fullmatch(r"\s*(?:[A-Za-z0-9+/=]*|(?:Proc-Type|DEK-Info|Version|Comment): .*)", line):
            return line and MASK
        self._in_key = "PRIVATE KEY" in line and bool(re.search(_PEM_BEGIN + "$", line))
        return line


def _masked_value(value: Any) -> Any:
    if isinstance(value, dict):
        return masked_data(value)
    if isinstance(value, list | tuple):
        return [_masked_value(each) for each in value]
    return masked(value) if type(value) is str else value  # An enum's member is one of our own words.


def _without(text: str, spans: Iterable[Span]) -> str:
    parts: list[str] = []
    done = 0
    for start, end in sorted(spans):
        if start > done or not parts:
            parts += [text[done:start], MASK]
        done = max(done, end)
    return "".join(parts) + text[done:]


def _shaped(text: str) -> Iterator[Span]:
    lower = text.lower()
    for words, pattern in _SHAPES:
        if any(word in lower for word in words.split("|")):
            for match in re.finditer(pattern, text):
                group = match.lastindex or 0
                if not re.fullmatch(_REFERENCE, match[group]):
                    yield match.span(group)


def _aws_keys(text: str) -> Iterator[Span]:
    """An AWS secret key has no prefix: it is 40 characters of Base64, on their own."""
    for word in re.finditer(r"""(?<![^\s"'`,])[A-Za-z0-9+/]{40}(?![^\s"'`,.]|\.\w)""", text):
        is_called_id = re.search(r"(?i)id\W*$", text[max(word.start() - 8, 0) : word.start()])
        if not is_called_id and word[0].count("/") < 4 and _is_random(word[0], runs_per_char=0.25):
            yield word.span()


def _named(text: str) -> Iterator[Span]:
    if not any(word in text.lower() for word in _NAME_ENDS.split("|")):
        return
    done = 0
    for name in re.finditer(_NAME, text):
        kind = _kind_of(_whole_name(text, name)) if name.start() >= done else None
        link = re.compile(_LINK).match(text, name.end()) if kind else None
        value = re.compile(_VALUE).match(text, link.end()) if link else None
        if not kind or not link or not value or _is_in_identifier(text, name):
            continue
        in_query, start = text.endswith(("?", "&"), 0, name.start()), value.start("bare")
        word = value["quoted"] if value["quote"] else text[start : _bare_end(text, start, value.end(), in_query)]
        if _is_secret(kind, name[0], link, value, word):
            span = value.span("quoted") if value["quote"] else (start, _bare_end(text, start, len(text), in_query))
            done = span[1]
            yield span


def _is_in_identifier(text: str, name: re.Match[str]) -> bool:
    """As in `arn:...:secret:prod/db`, the image `acme/auth:2024a1`, or the place `src/token:12`."""
    follows_part = text.endswith((":", "/"), 0, name.start())
    return follows_part and bool(re.fullmatch(r":\w", text[name.end() : name.end() + 2])) and name[0].islower()


def _whole_name(text: str, name: re.Match[str]) -> str:
    """In prose the word before tells an `API key` from a `sort key`."""
    if name[0].lower() not in ("key", "pass"):
        return name[0]
    before = text[max(name.start() - 20, 0) : name.start()].removesuffix(" ").rpartition(" ")[2]
    return f"{before} {name[0]}" if before.lower() in _TELLING_WORDS else name[0]


def _words_in(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+\d*|[A-Z]+(?![a-z])\d*", name)]


@lru_cache(maxsize=256)
def _kind_of(name: str) -> _Name | None:
    """By its last word, so that `password_file` and `token_url` name no secret."""
    words = _words_in(name)
    if name.isupper() and re.fullmatch(r"(?:PASSWORD|API_KEY)_[A-Z]+|\w*SECRET_ID", name):
        return _Name.DOUBTFUL  # API_KEY_OPENAI is a secret, and API_KEY_HEADER is not.
    while words and words[-1] in _SUFFIXES.split():
        words.pop()
    before, last = ["", "", *words][-2:]
    last = last.rstrip("0123456789")
    if last.endswith(_PASSWORD) or last in ("pw", "requirepass"):
        return _Name.PASSWORD
    if last == "pass" and before:
        return None if before in _NO_PASSWORDS.split() else _Name.PASSWORD
    if last.endswith("token"):
        return None if before in _NO_SECRET_TOKENS.split() else _Name.KEY
    if last.endswith(("secret", "apikey")):
        return _Name.KEY
    if last.endswith("key") and (last.removesuffix("key") or before) in _SECRET_KEYS.split():
        return _Name.KEY
    if last == "key":
        return None if before in _NO_SECRET_KEYS.split() else _Name.DOUBTFUL
    return _Name.DOUBTFUL if last in _DOUBTFUL_NAMES.split() else None


def _bare_end(text: str, start: int, limit: int, in_query: bool) -> int:
    ends = re.compile(_VALUE_END + "|[&#]" if in_query else _VALUE_END).search(text, start, limit)
    end = ends.start() if ends else limit
    return start + len(text[start:end].rstrip(".,;)]}"))


def _is_secret(kind: _Name, name: str, link: re.Match[str], value: re.Match[str], word: str) -> bool:
    is_assigned = bool(link["equals"] or link["spaced"])
    if name in ("PASS", "BASIC_AUTH") and link["equals"]:
        kind = _Name.PASSWORD
    if kind is _Name.DOUBTFUL and not _is_doubtful_secret(name, word, is_assigned or bool(link["said"])):
        return False
    if len(word) < 3 or re.fullmatch(_REFERENCE, word) or re.fullmatch(_CODE, word):
        return False
    if kind is _Name.DOUBTFUL:
        return True
    if name.lstrip("-") == "secret" and re.fullmatch(r"[a-z]+(?:-[a-z]+)+", word):
        return False  # The name of one, as in Kubernetes.
    if kind is _Name.KEY and word.isdigit() and len(word) < 8:
        return False
    is_flag = name.startswith("-") and not word.startswith("-") and word not in _DESCRIBES.split()
    if link["equals"] or is_flag or (value["quote"] and (is_assigned or kind is _Name.PASSWORD)):
        return bool(value["quote"]) or not _is_variable_for(name, word)
    if _is_made_up(word):
        return not _is_variable_for(name, word)
    if not is_assigned and not link["said"]:
        return False
    if kind is _Name.PASSWORD and re.fullmatch(r"\d{4,}|[A-Za-z]{17,}|(?:[a-z]+-){3,}[a-z]+", word):
        return True
    # A plain word that ends its line is a setting. If more words follow, it is prose.
    ends_line = re.compile(r"[ \t]*(?:[\r\n#]|\Z)").match(value.string, value.end())
    is_plain = word.lower() in _DESCRIBES.split() or _is_variable_for(name, word)
    is_code = name.startswith(("self.", "this.")) or (link["spaced"] or "").startswith("==")
    is_setting = not is_code and (kind is _Name.PASSWORD or name.isupper() or len(_words_in(name)) > 1)
    return is_assigned and is_setting and bool(ends_line) and not is_plain


def _is_doubtful_secret(name: str, word: str, is_given: bool) -> bool:
    if " " in word or not re.search(r"[\dA-Z]", word):
        return False
    if name.lower().endswith("pin"):
        return is_given and word.isdigit()
    if name.endswith("_KEY"):
        return _is_made_up(word) and not re.fullmatch(r"[a-z_-]+(?:\d|\d{4})", word)
    if name.lower().endswith("key"):
        return bool(re.fullmatch(r"[\w+=-]{12,}|[\w+/]{20,}=+", word)) and _is_noise(word) and not re.match(_UUID, word)
    return is_given and _is_made_up(word)


def _is_variable_for(name: str, word: str) -> bool:
    """As in `connect(password=db_password)`, or `--token GITHUB_TOKEN`."""
    is_identifier = re.fullmatch(r"[a-z_]+(?:\.[a-z_.]+\d?)?|[A-Za-z][a-z]+(?:[A-Z][a-z]+)+|[A-Z]+(?:_[A-Z]+)+", word)
    ends_alike = _words_in(word.rstrip("0123456789"))[-1:] == _words_in(name)[-1:]
    return bool(is_identifier) and ends_alike and not name.isupper()


def _is_made_up(word: str) -> bool:
    """No word of a language, and no name such as `k8s-db-prod` or `sha256-hashed`."""
    if re.fullmatch(r"[\w.+-]+@[\w-]+\.[a-z.]+", word):
        return False
    if len(word) >= 6 and re.search(r"[!@#$%^&*+~]\w|\d[!@#$%^&*+~=]", word):
        return True
    pieces = (piece for piece in re.findall(r"[A-Za-z0-9]{6,}", word) if not re.fullmatch(_TERM, piece))
    return any(not piece.isalpha() and not piece.isdigit() for piece in pieces) or (len(word) >= 16 and _is_noise(word))


def _is_noise(word: str) -> bool:
    """Letters and digits, or capitals and small letters, take turns too often for a name."""
    pieces = re.findall(r"[A-Za-z0-9]{8,}", word)
    return any(len(_runs(each)) > max(len(each) / 3, 3) or re.fullmatch("[0-9a-f]{32,}", each) for each in pieces)


def _is_random(word: str, runs_per_char: float = 1 / 3) -> bool:
    """A path or a long name changes between capitals, small letters and digits far less often."""
    has_each = all(re.search(kind, word) for kind in ("[a-z]", "[A-Z]", r"\d"))
    return has_each and len(_runs(word)) > len(word) * runs_per_char


def _runs(word: str) -> list[str]:
    return re.findall(r"[A-Z]?[a-z]+|[A-Z]+|\d+", word)
