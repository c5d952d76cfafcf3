"""What a run's output says of its work and of its end, read as it grows."""

import signal
from collections import deque

from marvin_watch import agents
from marvin_watch.agents.dialect import dialect_of
from marvin_watch.agents.errors.diagnosis import diagnose
from marvin_watch.agents.events import Event, Kind
from marvin_watch.agents.feed import Feed
from marvin_watch.agents.interface import OTHER
from marvin_watch.agents.records import Record
from marvin_watch.base.death import Cause, Death
from marvin_watch.base.secrets import KeyLines, masked
from marvin_watch.base.text import one_line, plain
from marvin_watch.base.times import SECOND
from marvin_watch.policy.evidence import Outcome, Process, ToolCall
from marvin_watch.successors.meter import Meter
from marvin_watch.successors.run_folder import Exit, RunFolder
from marvin_watch.system.files import read_tail

_LONGEST_REPLY, _DENIALS_KEPT, _OPEN_CALLS_KEPT, _LINES_KEPT = 4_000, 20, 100, 3
_LONGEST_READ = 16_000  # More than is kept, so that a key at the cut is still seen whole.

_PROMPT_BYTES = 2**18
_TIME_TO_EXIT = 2 * SECOND  # Most CLIs end by themselves at a limit, and their last lines say when it resets.


# What a run's output says of its work, read as it grows. Its words leave here masked.


class RunOutput:
    def __init__(self, folder: RunFolder) -> None:
        launched, self._folder = folder.launched(), folder
        self.cli = (launched.cli and agents.find(launched.cli)) or OTHER
        self.must_read_input = self.cli is OTHER and not launched.by_file
        self.feed = Feed(folder.log, self.cli, is_output=True, older=folder.older_log)
        self.meter = Meter(folder, self.cli)
        self.session = self._last_reply = self._last_error = ""
        self.ends_in_error = False
        self._plain: deque[str] = deque(maxlen=_LINES_KEPT)
        self.worked_at = 0  # When it last began or ended a tool call.
        self.open_calls: dict[str, str] = {}  # What was called, by id.
        self._recorded_calls: dict[str, str] = {}  # The same, as the transcript has them.
        self.denied: list[str] = []
        self.edited = False  # A call of one of its CLI's editing tools has succeeded.
        self._edit_tools = dialect_of(launched.cli).edit_tools
        self._in_reply = False
        self._key_lines = KeyLines()

    def catch_up(self) -> None:
        for line in self.feed.read():
            events = self.feed.events_in(line)
            if events is None and line.text.strip():
                self._plain.append(self._key_lines.masked(line.text.strip()))
            for event in events or ():
                self._note(event)
            if line.record:
                self.meter.note(line.record)
        self.meter.read_transcript(self._note_refusals)

    @property
    def printed_at(self) -> int:
        return self.feed.grew_at

    @property
    def last_reply(self) -> str:
        return _end_of(self._last_reply)

    @property
    def last_error(self) -> str:
        return masked(plain(self._last_error))

    @property
    def last_lines(self) -> str:
        """What it printed as plain text since its last sign of work."""
        return _end_of("\n".join([*self._plain, self.feed.unfinished.text]).strip())

    def _note_refusals(self, record: Record) -> None:
        """From the transcript, which is read late and so says nothing of how the run is going now."""
        for event in self.cli.unprinted_refusals(record):
            called = self._recorded_calls.pop(event.id, "") or _call(event)
            if event.kind is Kind.TOOL_CALL:
                self._recorded_calls[event.id] = called
            elif event.kind is Kind.DENIAL:
                self._deny(called)

    def _deny(self, called: str) -> None:
        self.denied = list(dict.fromkeys([*self.denied, called]))[-_DENIALS_KEPT:]

    def _note(self, event: Event) -> None:
        match event.kind:
            case Kind.SESSION:
                self.session = event.id
                self.meter.begin(event.id)
            case Kind.REPLY:
                before = self._last_reply if event.partial and self._in_reply else ""
                self._last_reply = (before + event.text)[-_LONGEST_READ:]
            case Kind.TOOL_CALL:
                self.open_calls = dict([*self.open_calls.items(), (event.id, _call(event))][-_OPEN_CALLS_KEPT:])
            case Kind.TOOL_RESULT:
                tool = self.open_calls.pop(event.id, event.text).partition(" ")[0]
                self.edited |= tool in self._edit_tools and not event.has_failed
            case Kind.DENIAL:
                self._deny(self.open_calls.pop(event.id, "") or _call(event))
        if event.kind is Kind.ERROR:
            self.ends_in_error, self._last_error = True, event.text or self._last_error
        elif event.kind is not Kind.SESSION:
            self.ends_in_error, self._last_error = False, ""
            self._plain.clear()
        self._in_reply = event.kind is Kind.REPLY
        self.meter.worked |= event.kind in (Kind.REPLY, Kind.TOOL_RESULT)
        if event.kind in (Kind.TOOL_CALL, Kind.TOOL_RESULT, Kind.DENIAL):
            self.worked_at = self.printed_at


def _end_of(text: str) -> str:
    return masked(plain(text[-_LONGEST_READ:]))[-_LONGEST_REPLY:]


def _call(event: Event) -> str:
    return one_line(masked(event.text[:_LONGEST_REPLY]))


# How a run is going or has ended, from its exit and its output.


def while_running(folder: RunFolder, output: RunOutput, now: int) -> Process:
    waits = output.ends_in_error and now - output.printed_at > _TIME_TO_EXIT
    death = _death(folder, output, now, failed=False) if waits else None
    calls = [ToolCall(id, called.partition(" ")[0]) for id, called in output.open_calls.items()]
    stalled = death is not None and death.cause is Cause.USAGE_LIMIT
    return Process(True, worked_at=output.worked_at, open_call=calls[-1] if calls else None, stalled=stalled)


def outcome_of(folder: RunFolder, how: Exit, output: RunOutput, now: int) -> Outcome:
    if how.code is None:
        return Outcome(None, how.error or "ended", misconfigured=not how.read_input)
    stopped = folder.stop.exists()
    failed = how.code != 0 and not stopped and not how.overran
    death = _death(folder, output, now, failed=failed) or (Death(Cause.CAP) if how.overran else None)
    # The keeper sees only a plain read, so a run that failed is given the benefit of the doubt.
    no_read_seen = not how.read_input and death is None
    unread = no_read_seen and not failed and output.must_read_input
    words = []
    if not stopped:
        words.append("ran past its max_runtime" if how.overran else _in_words(how.code))
    if unread:
        words.append("never read its standard input")
    return Outcome(
        None if how.overran and how.code == 0 else how.code,
        " and ".join(words),
        death,
        misconfigured=unread or (no_read_seen and failed),
        last_reply=output.last_reply or ("" if failed else output.last_lines),
        denied=tuple(output.denied),
        error=output.last_error or (output.last_lines if failed else ""),
        changed=output.edited,
        printed=output.printed_at or None,
        overran=how.overran,
    )


def _death(folder: RunFolder, output: RunOutput, now: int, *, failed: bool) -> Death | None:
    prompt = read_tail(folder.handoff, _PROMPT_BYTES)
    tail = output.feed.tail
    return diagnose(tail, prompt=prompt, now=now, cli=output.cli, printed=output.printed_at, plain_words=failed)


def _in_words(code: int) -> str:
    if code >= 2**31:  # Windows' own statuses are known by their hexadecimal form.
        return f"exited with status 0x{code:X}"
    if code >= 0:
        return f"exited with code {code}"
    return f"was ended by signal {-code} ({signal.strsignal(-code)})"
