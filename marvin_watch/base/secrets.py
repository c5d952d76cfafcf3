"""Masking what looks like a key, a token or a password in free text."""

import re

MASK = "[masked]"

_NAMED = r"(?:api[ _-]?key|[_-]key|secret|token|passw(?:or)?d|passphrase|credentials?)"
# The first group stays. No pattern may look far ahead from every character: the text can be long.
_SHAPES = (
    r"(?s)()-----BEGIN [A-Z ]{0,40}PRIVATE KEY.*?(?:-----END [A-Z ]{0,60}-----|\Z)",
    r"()\b(?:[spr]k[-_](?:ant|proj|live|test|or)[-_]|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|ya29\.)[\w.-]{7,}\w",
    r"()(?<![\w-])(?:sk-|hf_|npm_|pypi-|xai-|gsk_|tk_|whsec_|AIza)(?=[\w-]{0,60}[\dA-Z]|\w{20})[\w-]{16,}",
    r"()\b(?:AKIA|ASIA)[A-Z0-9]{16}\b",
    r"()(?<![\w-])eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*",
    r"()(?<!\d)\d{8,10}:[\w-]{35}",
    r"(://[^\s/:@]{0,100}:)[^\s/@]{1,200}(?=@)",
    r"(hooks\.slack\.com/services/|/api/webhooks/)[\w/-]+",
    r"(?i)(\bauthorization: {0,3}(?:basic|bearer|token) |\bbearer (?=[\w.~+/=-]{16}))[\w.~+/=-]+",
    # A value that is assigned, unless it is a small number or refers to another.
    rf"""(?i)({_NAMED}["']?(?:=| ?[:=] ?(?=["'])))(?:"[^"\n]{{4,200}}"|'[^'\n]{{4,200}}'|[^\s"'$<{{(][^\s"'&]{{5,}})""",
    # In prose, only a word that no dictionary has.
    rf"""(?i)({_NAMED}(?::| =| is:?|) {{1,3}}["'`]?)(?=[^\s\d]{{0,60}}\d)(?=\S{{0,60}}[a-z])[\w!@#%^*+=~-]{{7,}}""",
    # Hexadecimal, but for the length of a commit's name.
    r"()\b(?![0-9a-fA-F]{40}\b)[0-9a-fA-F]{32,}\b",
)


def masked(text: str) -> str:
    for shape in _SHAPES:
        text = re.sub(shape, rf"\1{MASK}", text)
    return re.sub(r"[\w+/-]{32,}=*", lambda word: MASK if _is_random(word[0]) else word[0], text)


def _is_random(word: str) -> bool:
    """A path or a long name changes between capitals, small letters and digits far less often."""
    runs = re.findall(r"[A-Z]?[a-z]+|[A-Z]+|\d+", word)
    return len(runs) > len(word) / 3 and all(re.search(kind, word) for kind in ("[a-z].*[a-z]", "[A-Z].*[A-Z]", r"\d"))
