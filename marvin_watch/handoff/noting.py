"""From a session's events and records to its notes. Only a bounded part of a record is ever read."""

import glob
import os
import re
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import IO

from marvin_watch import agents
from marvin_watch.agents.errors.transcript import written_at
from marvin_watch.agents.events import Event, Kind, is_session_id
from marvin_watch.agents.other import OTHER
from marvin_watch.agents.records import record_in
from marvin_watch.base.errors import MarvinError, describe
from marvin_watch.base.secrets import masked
from marvin_watch.base.text import one_line, plain
from marvin_watch.handoff.quoting import before_any_handoff
from marvin_watch.memory.session_notes import Notes, Prompt, Source, Todo
from marvin_watch.system.files import open_without_waiting

_FIRST_BYTES, _LAST_BYTES, _LONGEST_LINE = 2**20, 4 * 2**20, 2**20
_PROMPT_CHARS, _REPLY_CHARS, _SUMMARY_CHARS, _TODO_CHARS = 16_000, 3_000, 6_000, 300
_TODOS_KEPT, _PROMPTS_READ = 60, 300
_UNREAD = "The session's transcript"
_DAMAGED = f"{_UNREAD} is damaged or of an unknown form, so these notes may lack what it held."
# In an agent's words, such a block is mostly a copy of a file or of a tool's output.
_FENCED = r"(?ms)^[ \t]*```.*?(?:^[ \t]*```|\Z)"

Dated = tuple[int, Event]


def caught_up(notes: Notes, now: int) -> Notes:
    """With what the session has recorded since it was last read."""
    source = notes.source._replace(file=notes.source.file or _transcript_of(notes.source))
    if not source.file:
        return notes
    # A session that has only just begun has no transcript yet, or nothing of ours in it.
    is_due = not source.is_output and (source.until > 0 or notes.updated > source.term_began)
    try:
        notes = _read_on(notes, source, now)
    except (MarvinError, OSError, ValueError) as error:
        return notes._replace(gap=f"{_UNREAD} could not be read ({describe(error)}).") if is_due else notes
    return notes._replace(gap=_DAMAGED) if is_due and not notes.source.understood else notes


def _read_on(notes: Notes, source: Source, now: int) -> Notes:
    with open_without_waiting(source.file) as file:
        status = os.fstat(file.fileno())
        if not stat.S_ISREG(status.st_mode):
            raise ValueError("it is not a regular file")
        if (size := status.st_size) == source.read:
            return notes
        # Output is read as a whole, since a reply can come in pieces.
        start = 0 if source.is_output or size < source.read else source.read
        reader = _Reader(source, min(status.st_mtime_ns, source.until or now), now)
        for begin, end in _stretches(start, size):
            reader.read(file, begin, end, mid_line=begin != start)

    gap = notes.gap if start and source.understood else ""
    if size - start > _FIRST_BYTES + _LAST_BYTES:
        gap = f"{_UNREAD} is too long to read whole, so these notes may lack something from its middle."
    if not source.is_output and reader.damaged > reader.records:
        gap = _DAMAGED
    source = source._replace(understood=source.understood or bool(reader.events))
    in_turn = reader.events[-1][1].kind is not Kind.REPLY if reader.events else source.in_turn
    source = source._replace(read=reader.offset or start, heard=status.st_mtime_ns, in_turn=in_turn)
    return noted(notes._replace(gap=gap, source=source), reader.events)


def _transcript_of(source: Source) -> str:
    """A name may hold only a part of the session's id, so the file's first record has to give the whole."""
    for path in sorted(glob.glob(source.pattern), reverse=True):
        with suppress(OSError), open_without_waiting(path) as file:
            if source.session in (record_in(file.readline(_LONGEST_LINE).decode(errors="replace")) or {}).values():
                return path
    return ""


def _stretches(start: int, size: int) -> list[tuple[int, int]]:
    if size - start <= _FIRST_BYTES + _LAST_BYTES:
        return [(start, size)]
    return [(start, start + _FIRST_BYTES), (size - _LAST_BYTES, size)]


class _Reader:
    def __init__(self, source: Source, undated: int, now: int) -> None:
        """A record with no date has that of the one before, and the first has `undated`."""
        cli = (agents.find(source.cli) if source.cli else None) or OTHER
        self._events_in = cli.output_events if source.is_output else cli.transcript_events
        self._at, self._now = undated, now
        self.events: list[Dated] = []
        self.records = self.damaged = self.offset = 0

    def read(self, file: IO[bytes], begin: int, end: int, *, mid_line: bool) -> None:
        position = file.seek(begin)
        while position < end and (line := file.readline(_LONGEST_LINE)):
            position += len(line)
            whole = line.endswith(b"\n")
            if not mid_line and (record := record_in(line.decode("utf-8-sig", errors="replace"))):
                self.records, self._at = self.records + 1, min(written_at(record) or self._at, self._now)
                self.events += ((self._at, event) for event in self._events_in(record))
            elif not mid_line and line.strip() and (whole or not line.startswith(b"{")):
                self.damaged += 1
            # A last line that is still being written is read again.
            if whole or len(line) == _LONGEST_LINE:
                self.offset = position
            mid_line = not whole


def noted(notes: Notes, events: Iterable[Dated]) -> Notes:
    source, before = notes.source, notes
    prompts: list[Prompt] = []
    reply: list[str] = []
    summary, pieces, updated = "", False, notes.updated
    for at, event in events:
        if at <= notes.finished or 0 < source.until < at:
            continue
        match event.kind:
            case Kind.SESSION if is_session_id(event.id):
                # In a run's output the last one counts: a fresh start may follow a fork that failed.
                if source.is_output or not notes.source.session:
                    notes = notes._replace(source=source._replace(session=event.id))
            case Kind.PROMPT if not source.supervised:
                prompts.append(Prompt(at, event.text))
            case Kind.REPLY if pieces and event.partial:
                reply.append(event.text)
            case Kind.REPLY if event.text.strip():
                reply = [event.text]
            case Kind.SUMMARY if event.text.strip():
                summary = event.text
            case Kind.TODOS | Kind.TODO:
                notes = _with_todos(notes, event)
        pieces, updated = event.partial, max(updated, at)
    if len(prompts) > 2 * _PROMPTS_READ:
        prompts[_PROMPTS_READ:-_PROMPTS_READ] = []
    notes = notes.with_prompts(_cleaned(prompts))._replace(
        reply=_kept("".join(reply), _REPLY_CHARS, prose_only=True) or notes.reply,
        summary=_kept(summary, _SUMMARY_CHARS, prose_only=True) or notes.summary,
    )
    return notes if notes._replace(source=source) == before else notes._replace(updated=updated)


def _cleaned(prompts: list[Prompt]) -> Iterator[Prompt]:
    for at, said in prompts:
        if (text := _kept(said, _PROMPT_CHARS)) and not text.startswith("marvin-watch: "):  # Our own hook's words.
            yield Prompt(at, text)


def _with_todos(notes: Notes, event: Event) -> Notes:
    given = [
        Todo(id, one_line(_kept(text, _TODO_CHARS), 2 * _TODO_CHARS), one_line(status, 20))
        for id, text, status in event.todos[:_TODOS_KEPT]
    ]
    writer = notes.source.session or notes.source.file
    # Each session numbers its own items, but one that was resumed goes on with the list that it had.
    begins_list = event.kind is Kind.TODOS or (notes.todos_by != writer and any(todo.text for todo in given))
    todos = {} if begins_list else {todo.id: todo for todo in notes.todos}
    for todo in given:
        was = todos.get(todo.id, Todo(status="pending"))
        todos[todo.id] = Todo(todo.id, todo.text or was.text, todo.status or was.status)
    kept = [todo for todo in todos.values() if todo.text and todo.status != "deleted"]
    return notes._replace(todos=tuple(kept[-_TODOS_KEPT:]), todos_by=writer)


def _kept(text: str, chars: int, *, prose_only: bool = False) -> str:
    """Masked before it is stored, and before the cut that could leave half of a key."""
    text = plain(_both_ends(before_any_handoff(text), _LONGEST_LINE))
    return _both_ends(masked(re.sub(_FENCED, "[code left out]", text) if prose_only else text).strip(), chars)


def _both_ends(text: str, chars: int) -> str:
    return text if len(text) <= chars else f"{text[: chars // 2]}\n[… cut]\n{text[-chars // 2 :]}"
