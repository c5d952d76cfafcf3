"""Why a failed run ended, from the tail of its output."""

import re
from datetime import tzinfo

from marvin_watch.agents.errors.cli_error import CliError
from marvin_watch.agents.errors.last_words import after_echo, last_words_death
from marvin_watch.agents.errors.screen import strip_ansi
from marvin_watch.agents.events import Kind
from marvin_watch.agents.interface import AgentCli
from marvin_watch.agents.other import OTHER
from marvin_watch.agents.records import record_in
from marvin_watch.base.death import Death

_LAST_LINES = 20  # An event with more plain lines than this after it did not end the run.
_INDENTED_OBJECT = r"(?m)^\{\r?\n(?: .*\n)+\}"


def diagnose(output: str, *, prompt: str, now: int, zone: tzinfo | None = None, cli: AgentCli = OTHER) -> Death | None:
    """The death that the run itself reported, or None.

    `output` is the end of standard output and error together, and may begin mid-line.
    """
    lines = _lines(output)
    if lines and lines[0].count("}") > lines[0].count("{"):  # The end of an event, and perhaps of a quotation.
        del lines[0]
    errors: list[CliError] = []
    words: list[str] = []
    for line in reversed(after_echo(lines, _lines(prompt))):
        if (record := record_in(line)) is None:
            if not line.startswith('{"'):  # An event cut short is not the run's own words.
                words.append(line)
            continue
        events = list(cli.output_events(record))
        if any(event.kind not in (Kind.ERROR, Kind.SESSION) for event in events):
            break  # The run was going well here, so no earlier error ended it.
        errors += [event.error for event in events if event.error and len(words) <= _LAST_LINES]
    # The exact reset may be only in the errors before the last.
    resets_at = next((error.resets_at for error in errors if error.resets_at), None)
    death = errors[0]._replace(resets_at=resets_at).death(now, zone) if errors else None
    return death or last_words_death(cli.own_lines(words[::-1]), now, zone)


def _lines(text: str) -> list[str]:
    """The lines that are not blank, with an indented JSON object (Gemini CLI prints them) as one line."""
    text = re.sub(_INDENTED_OBJECT, lambda found: re.sub(r"[\r\n]+ *", "", found[0]), strip_ansi(text))
    # Not `splitlines`: JSON strings may hold U+2028 as it is.
    return [line for raw in re.split(r"[\r\n]", text) if (line := raw.strip())]
