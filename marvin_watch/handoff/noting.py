"""From a session's events and records to its notes. Only a bounded part of a record is ever read."""

import glob
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from marvin_watch import agents
from marvin_watch.agents.events import Event, Kind, is_session_id
from marvin_watch.agents.feed import Feed, Line
from marvin_watch.agents.interface import AgentCli
from marvin_watch.agents.other import OTHER
from marvin_watch.base.errors import MarvinError, describe
from marvin_watch.base.secrets import masked
from marvin_watch.base.text import one_line, plain
from marvin_watch.handoff.quoting import before_any_handoff
from marvin_watch.memory.session_notes import Notes, Prompt, Source, Todo

_FIRST_BYTES, _LAST_BYTES = 2**20, 4 * 2**20
_PROMPT_CHARS, _REPLY_CHARS, _SUMMARY_CHARS, _TODO_CHARS = 16_000, 3_000, 6_000, 300
_TODOS_KEPT, _PROMPTS_READ = 60, 300
_CHARS_MASKED = 2**20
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
    cli: AgentCli = OTHER
    with suppress(MarvinError):  # A plug-in that is broken leaves its transcript unread.
        cli = (source.cli and agents.find(source.cli)) or OTHER
    # Output is read as a whole, since a reply can come in pieces.
    feed = Feed(source.file, cli, is_output=source.is_output, offset=0 if source.is_output else source.read)
    notes = _read_on(notes, source, feed, now)
    if is_due and feed.problem:
        return notes._replace(gap=f"{_UNREAD} could not be read ({describe(feed.problem)}).")
    return notes._replace(gap=_DAMAGED) if is_due and not notes.source.understood else notes


def _read_on(notes: Notes, source: Source, feed: Feed, now: int) -> Notes:
    events: list[Dated] = []
    records = damaged = 0
    for line in _new_lines(feed):
        if line.record:
            records += 1
            at = min(line.at or min(feed.grew_at, source.until or now), now)
            events += ((at, event) for event in feed.events_in(line) or ())
        elif line.text.strip():
            damaged += 1
    if not feed.has_news or (source.is_output and feed.grew_at == source.heard and feed.offset == source.read):
        return notes

    carries_on = source.read and source.understood and not (source.is_output or feed.restarted)
    gap = notes.gap if carries_on else ""
    if feed.skipped:
        gap = f"{_UNREAD} is too long to read whole, so these notes may lack something from its middle."
    if not source.is_output and damaged > records:
        gap = _DAMAGED
    if events:
        source = source._replace(understood=True, in_turn=events[-1][1].kind is not Kind.REPLY)
    source = source._replace(read=feed.offset, heard=feed.grew_at)
    return noted(notes._replace(gap=gap, source=source), events)


def _new_lines(feed: Feed) -> Iterator[Line]:
    yield from feed.read(first=_FIRST_BYTES, last=_LAST_BYTES)
    last = feed.unfinished
    if last.record or not last.text.startswith("{"):  # Half a record is no damage: it is still being written.
        yield last


def _transcript_of(source: Source) -> str:
    """A name may hold only a part of the session's id, so the file's first record has to give the whole."""
    for path in sorted(glob.glob(source.pattern), reverse=True):
        first = next(Feed(path).read(), None)
        if first and first.record and source.session in first.record.values():
            return path
    return ""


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
    text = plain(_both_ends(before_any_handoff(text), _CHARS_MASKED))
    return _both_ends(masked(re.sub(_FENCED, "[code left out]", text) if prose_only else text).strip(), chars)


def _both_ends(text: str, chars: int) -> str:
    return text if len(text) <= chars else f"{text[: chars // 2]}\n[… cut]\n{text[-chars // 2 :]}"
