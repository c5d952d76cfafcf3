"""Why a failed run ended, from the tail of its output."""

import re
from collections.abc import Sequence
from datetime import tzinfo
from itertools import accumulate, pairwise

from marvin_watch.agents.errors.cli_error import CliError, api_error
from marvin_watch.agents.errors.wording import cause_of, death_in, strip_ansi
from marvin_watch.agents.events import Event, Kind, failed
from marvin_watch.agents.interface import OTHER, AgentCli
from marvin_watch.agents.records import record_in
from marvin_watch.base.death import Cause, Death
from marvin_watch.base.times import SECOND

_LAST_LINES = 20  # An event with more plain lines than this after it did not end the run.
_LONGEST_RETRY = 70 * SECOND  # Throttles count by the minute.
_LAST_WORDS_LINES = 6  # Room for a wrapped message and a line or two of farewell.
_LONGEST_LINE = 2000  # A longer one is data.
_FRAME = r"at \S.{0,400}(?::\d+\)?|\))(?: \{)?$"
_CRASH = r"(?i)(?:error|exception|fatal)\]?:|^traceback|\bpanic|segmentation fault|core dumped|^killed"
_OWN_ERROR = r"(?i)\W{0,4}(?:\w{1,20} )?[\w.]{0,60}(?:error|exception)\b\]? ?:"
_QUOTATION = r"""^(?:>|[-*+|] ).*|(?<![^\s(])(?<!": )(?:"[^"]*"(?!:)|`[^`]*`|“[^“”]*”|'\w.{0,300}?'(?!\w))"""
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
    return _last_words_death(_without_wrapper(cli.own_lines(words)), printed, zone)


def _ending(output: str, prompt: str, cli: AgentCli) -> tuple[list[CliError], list[str]]:
    """What came after the last sign of work: the errors, latest first, and the plain lines in order."""
    lines = _lines_of(output)
    if lines and lines[0].count("}") > lines[0].count("{"):  # The end of an event, and perhaps of a quotation.
        del lines[0]
    errors: list[CliError] = []
    words: list[str] = []
    for line in reversed(_after_echo(lines, _lines_of(prompt))):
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


def _after_echo(lines: Sequence[str], prompt: Sequence[str]) -> Sequence[str]:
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


def _last_words_death(lines: Sequence[str], now: int, zone: tzinfo | None) -> Death | None:
    """From the end of a run's plain output, apart from what it merely quoted."""
    own = [line for line in lines if not re.match(_FRAME, line)]
    message, death = "", None
    for line in reversed(own[-_LAST_WORDS_LINES:]):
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


def _lines_of(text: str) -> list[str]:
    """The lines that are not blank, with each JSON value on one, whatever a terminal or a logger did to them."""
    text = re.sub(_INDENTED_OBJECT, lambda found: re.sub(r"[\r\n]+ *", "", found[0]), strip_ansi(text))
    # Not `splitlines`: JSON strings may hold U+2028 as it is.
    pieces = [line for raw in re.split(r"[\r\n]", text) if (line := _without_prefix(raw.strip()))]
    lines, start = [], 0
    while start < len(pieces):
        whole = _whole_value(pieces[start : start + _MOST_PIECES])
        lines.append(" ".join(whole))
        start += len(whole)
    return lines


def _without_wrapper(lines: Sequence[str]) -> list[str]:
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
