"""The end of a run's plain output, apart from what it merely quoted."""

import re
from collections.abc import Sequence
from datetime import tzinfo
from itertools import pairwise

from marvin_watch.agents.errors.wording import death_in
from marvin_watch.base.death import Cause, Death

_LAST_LINES = 6  # Room for a wrapped message and a line or two of farewell.
_LONGEST_LINE = 2000  # A longer one is data.
_FRAME = r"at \S.{0,400}(?::\d+\)?|\))(?: \{)?$"
_CRASH = r"(?i)(?:error|exception|fatal)\]?:|^traceback|\bpanic|segmentation fault|core dumped|^killed"
_OWN_ERROR = r"(?i)\W{0,4}(?:\w{1,20} )?[\w.]{0,60}(?:error|exception)\b\]? ?:"
_QUOTATION = r"""^(?:>|[-*+|] ).*|(?<![^\s(])(?<!": )(?:"[^"]*"(?!:)|`[^`]*`|“[^“”]*”|'\w.{0,300}?'(?!\w))"""


def after_echo(lines: Sequence[str], prompt: Sequence[str]) -> Sequence[str]:
    """What follows the echo of the prompt. One line in common is no echo: a run can fail in quoted words."""
    pairs = {pair for pair in pairwise(prompt) if len("".join(pair)) > 20}
    ends = [end for end, pair in enumerate(pairwise(lines), 2) if pair in pairs]
    if len(prompt) == 1 and prompt[0] in lines:
        ends.append(lines.index(prompt[0]) + 1)
    # The tail may begin anywhere in the echo, even mid-line.
    if prompt and lines and prompt[-1].endswith(lines[0]):
        ends.append(1)
    if any(first.endswith(lines[0]) and second == lines[1] for first, second in pairs if len(lines) > 1):
        ends.append(2)
    return lines[max(ends, default=0) :]


def last_words_death(lines: Sequence[str], now: int, zone: tzinfo | None) -> Death | None:
    own = [line for line in lines if not re.match(_FRAME, line)]
    message, death = "", None
    for line in reversed(own[-_LAST_LINES:]):
        if len(line) > _LONGEST_LINE and not re.match(_OWN_ERROR, line):
            break
        message = f"{line if re.match(_OWN_ERROR, line) else re.sub(_QUOTATION, '', line)} {message}"
        death = death_in(message, now, zone)
        # A "429" may be only the last line of a wrapped message about a limit.
        if death and death.cause is not Cause.THROTTLED:
            break
        if re.search(_CRASH, line):  # The error begins here: what was said before did not end the run.
            break
    return death
