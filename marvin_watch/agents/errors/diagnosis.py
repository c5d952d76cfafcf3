"""Why a failed run ended, from the tail of its output."""

import re
from datetime import tzinfo

from marvin_watch.agents.errors.events import events_death, is_work
from marvin_watch.agents.errors.last_words import after_echo, last_words_death
from marvin_watch.agents.errors.screen import strip_ansi
from marvin_watch.agents.records import Record, record_in
from marvin_watch.base.death import Death

_LAST_LINES = 20  # An event with more plain lines than this after it did not end the run.
_INDENTED_OBJECT = r"(?m)^\{\r?\n(?: .*\n)+\}"


def diagnose(output: str, *, prompt: str, now: int, zone: tzinfo | None = None) -> Death | None:
    """The death that the run itself reported, or None.

    `output` is the end of standard output and error together, and may begin mid-line.
    """
    lines = _lines(output)
    if lines and lines[0].count("}") > lines[0].count("{"):  # The end of an event, and perhaps of a quotation.
        del lines[0]
    events: list[Record] = []
    words: list[str] = []
    for line in reversed(after_echo(lines, _lines(prompt))):
        if (event := record_in(line)) is None:
            if not line.startswith('{"'):  # An event cut short is not the run's own words.
                words.append(line)
        elif is_work(event):
            break
        elif len(words) <= _LAST_LINES:
            events.append(event)
    return events_death(events[::-1], now, zone) or last_words_death(words[::-1], now, zone)


def _lines(text: str) -> list[str]:
    """The lines that are not blank, with an indented JSON object (Gemini CLI prints them) as one line."""
    text = re.sub(_INDENTED_OBJECT, lambda found: re.sub(r"[\r\n]+ *", "", found[0]), strip_ansi(text))
    # Not `splitlines`: JSON strings may hold U+2028 as it is.
    return [line for raw in re.split(r"[\r\n]", text) if (line := raw.strip())]
