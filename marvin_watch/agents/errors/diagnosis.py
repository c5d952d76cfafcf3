"""Why a failed run ended, from the tail of its output."""

from datetime import tzinfo

from marvin_watch.agents.errors.cli_error import CliError, api_error
from marvin_watch.agents.errors.last_words import after_echo, last_words_death
from marvin_watch.agents.errors.layout import lines_of, without_wrapper
from marvin_watch.agents.events import Event, Kind, failed
from marvin_watch.agents.interface import AgentCli
from marvin_watch.agents.other import OTHER
from marvin_watch.agents.records import record_in
from marvin_watch.base.death import Cause, Death
from marvin_watch.base.times import SECOND

_LAST_LINES = 20  # An event with more plain lines than this after it did not end the run.
_LONGEST_RETRY = 70 * SECOND  # Throttles count by the minute.


def diagnose(
    output: str,
    *,
    prompt: str,
    now: int,
    zone: tzinfo | None = None,
    cli: AgentCli = OTHER,
    printed: int | None = None,
    plain_words: bool = True,
) -> Death | None:
    """The death that the run itself reported, or None.

    `output` is the end of standard output and error together, may begin mid-line, and last grew at `printed`.
    `plain_words` are to be believed only of a run that failed. Otherwise they may be the model's prose.
    """
    printed = min(printed or now, now)
    errors, words = _ending(output, prompt, cli)
    # The exact reset may be only in the errors before the last.
    resets_at = next((error.resets_at for error in errors if error.resets_at), None)
    death = errors[0]._replace(resets_at=resets_at).death(printed, zone) if errors else None
    if death and death.cause is Cause.THROTTLED and errors[0].will_retry and now - printed > _LONGEST_RETRY:
        return Death(Cause.USAGE_LIMIT)  # It was told to wait, and for longer than any throttle.
    if death or not plain_words:
        return death
    return last_words_death(without_wrapper(cli.own_lines(words)), printed, zone)


def _ending(output: str, prompt: str, cli: AgentCli) -> tuple[list[CliError], list[str]]:
    """What came after the last sign of work: the errors, latest first, and the plain lines in order."""
    lines = lines_of(output)
    if lines and lines[0].count("}") > lines[0].count("{"):  # The end of an event, and perhaps of a quotation.
        del lines[0]
    errors: list[CliError] = []
    words: list[str] = []
    for line in reversed(after_echo(lines, lines_of(prompt))):
        if (events := _events_in(line, cli)) is None:
            words.append(line)
        elif any(event.kind not in (Kind.ERROR, Kind.SESSION) for event in events):
            break
        else:
            errors += [event.error for event in events if event.error and len(words) <= _LAST_LINES]
    return errors, words[::-1]


def _events_in(line: str, cli: AgentCli) -> list[Event] | None:
    """None for plain words."""
    if (record := record_in(line)) is not None:
        return [failed(error)] if (error := api_error(record)) else list(cli.output_events(record))
    return [] if line.startswith('{"') else cli.log_events(line)  # An event cut short is not the run's own words.
