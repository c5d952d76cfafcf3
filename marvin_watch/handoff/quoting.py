"""Other people's text inside a prompt, with its secrets masked; and a handoff inside other people's text."""

import json
import re

from marvin_watch.base.secrets import masked
from marvin_watch.base.text import one_line, plain

TITLE = "# Marvin: the orchestrator's memory for"
_OPENINGS = (TITLE, "# You are the successor")
# A heading, an underline, a fence or a tag, even inside a list or another quote.
_MARKUP = re.compile(r"^((?:[\s>]|[-*+]\s|\d{1,9}[.)]\s)*)(#|=+\s*$|-+\s*$|```|~~~|<)")


def quoted(text: str) -> str:
    lines = (_MARKUP.sub(r"\1\\\2", line) for line in masked(plain(text)).splitlines())
    return "\n".join(f"> {line}".rstrip() for line in lines)


def quoted_line(text: str, limit: int) -> str:
    return quoted(one_line(masked(plain(text)), limit))


def as_data(text: str, limit: int = 200) -> str:
    """A name or a subject, in quotes that it cannot close."""
    text = masked(text)
    shortened = text if len(text) <= limit else f"{text[: limit - 1]}…"
    return plain(json.dumps(shortened, ensure_ascii=False)).replace("\n", " ")


def before_any_handoff(text: str) -> str:
    """A CLI records a handoff as its user's words. Kept as such, each handoff would hold all before it."""
    for opening in _OPENINGS:
        text = text.partition(opening)[0]
    return text
