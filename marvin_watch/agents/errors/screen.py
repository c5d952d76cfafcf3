"""Text that was meant for a terminal, without its dressing."""

import re

_ESCAPE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[()][0-9A-Z])")
_BORDER = re.compile("[\u2500-\u259f]")
_APOSTROPHE = re.compile(r"\u2019|\\u2019|\\u0027")  # Curly, or as JSON escapes it.


def strip_ansi(text: str) -> str:
    """The text without colours, links or box borders."""
    return _BORDER.sub(" ", _ESCAPE.sub("", text))


def unwrapped(text: str) -> str:
    """The undressed text on one line, with one kind of space and of apostrophe."""
    line = " ".join(_APOSTROPHE.sub("'", strip_ansi(text)).replace("\\n", " ").split())
    return re.sub(r"(?<=\w-) (?=\w)", "", line)  # Lines also break after a hyphen.
