"""Other people's text, made safe for a terminal, an alert or a prompt."""

import re
from binascii import crc32

# Control characters other than tab and newline, direction overrides, lone surrogates and invisible tags.
_UNSAFE = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\U000e0000-\U000e007f]"
# Common in a tool's output that is piped into a brief.
_COLOUR = r"\x1b\[[0-9;]*m"
_CUT = "\n[… cut]\n"


def plain(text: str) -> str:
    """The text with one kind of line break, and nothing that a terminal would obey."""
    if text.isprintable():
        return text
    uncoloured = re.sub(_COLOUR, "", text)
    return re.sub(_UNSAFE, "\ufffd", "\n".join(uncoloured.splitlines()))


def one_line(text: str, limit: int = 200) -> str:
    line = " ".join(plain(text).split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


def both_ends(text: str, chars: int) -> str:
    """In no more than `chars`, with the cut marked."""
    half = (chars - len(_CUT)) // 2
    return text if len(text) <= chars else f"{text[:half]}{_CUT}{text[-half:]}"


def checksum(text: str) -> str:
    return f"{crc32(text.encode(errors='replace')):08x}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
