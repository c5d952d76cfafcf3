"""A run's output as its CLI meant it, whatever a terminal, a pretty-printer or a wrapper did to its lines."""

import re
from collections.abc import Sequence
from itertools import accumulate

from marvin_watch.agents.errors.screen import strip_ansi
from marvin_watch.agents.errors.wording import cause_of
from marvin_watch.agents.records import record_in

_INDENTED_OBJECT = r"(?m)^\{\r?\n(?: .*\n)+\}"
_MOST_PIECES = 80  # Lines of one JSON value.
# What a logger, a process manager or a CI runner puts before every line.
_PREFIX = re.compile(
    r"(?:(?:\[?(?:\d{4}-\d\d-\d\d[T ]|[A-Z][a-z]{2} [ \d]\d )?\d\d:\d\d:\d\d[\d.,:+Z-]{0,16}\]?"
    r"|(?:\S{1,60} )?[\w.-]{1,40}\[\d+\]:|\[(?!ERROR|error)[\w.:/ -]{1,30}\]|[\w.-]{1,40} +\|)(?: +|$)){1,4}"
)
# A wrapper says that its command failed, and never why.
_WRAPPER = (
    r"(?i)^(?:npm (?:err!|error|notice|warn)|make(?:\[\d+\])?: |info visit )|ELIFECYCLE|failed with result"
    r"|\bexit(?:ed)?\b.{0,20}\b(?:code|status)\W{1,3}\d|\bexit(?:ed)?(?: with)? \d|\brc=\d"
)


def lines_of(text: str) -> list[str]:
    """The lines that are not blank, with each JSON value on one."""
    text = re.sub(_INDENTED_OBJECT, lambda found: re.sub(r"[\r\n]+ *", "", found[0]), strip_ansi(text))
    # Not `splitlines`: JSON strings may hold U+2028 as it is.
    pieces = [line for raw in re.split(r"[\r\n]", text) if (line := _without_prefix(raw.strip()))]
    lines, start = [], 0
    while start < len(pieces):
        whole = _whole_value(pieces[start : start + _MOST_PIECES])
        lines.append(" ".join(whole))
        start += len(whole)
    return lines


def without_wrapper(lines: Sequence[str]) -> list[str]:
    """Without what the script that started the CLI said of its failure."""
    kept: list[str] = []
    for line in lines[-_MOST_PIECES:]:
        if not re.search(_WRAPPER, line) or cause_of(line):
            kept.append(line)
        elif "CalledProcessError" in line:
            tracebacks = [index for index, earlier in enumerate(kept) if earlier.startswith("Traceback")]
            del kept[max(tracebacks, default=len(kept)) :]
    return kept


def _without_prefix(line: str) -> str:
    prefix = _PREFIX.match(line)
    return line[prefix.end() :] if prefix else line


def _whole_value(pieces: list[str]) -> list[str]:
    """The first line, and those that it takes to close an event or an error's body which it opens."""
    lead, brace, _ = pieces[0].partition("{")
    if brace and "}" in "".join(pieces) and (not lead or re.search(r"(?i)error|\b4\d\d\b", lead)):
        depths = accumulate(piece.count("{") - piece.count("}") for piece in pieces)
        whole = pieces[: next((count for count, depth in enumerate(depths, 1) if depth <= 0), 1)]
        if len(whole) > 1 and (lead or record_in(" ".join(whole)) is not None):
            return whole
    return pieces[:1]
