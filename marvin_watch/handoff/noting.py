"""From a session's events and records to its notes. Only a bounded part of a record is ever read."""

import glob
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from marvin_watch import agents
from marvin_watch.agents.events import Event, Kind, is_session_id
from marvin_watch.agents.feed import Feed, Line
from marvin_watch.agents.interface import OTHER, AgentCli
from marvin_watch.base.errors import MarvinError, describe
from marvin_watch.base.secrets import masked
from marvin_watch.base.text import both_ends, checksum, one_line, plain
from marvin_watch.base.times import SECOND
from marvin_watch.handoff.fit import before_any_handoff
from marvin_watch.memory.session_notes import (
    ANSWER,
    GOAL,
    PLAN,
    PROMPT,
    REFUSAL,
    Notes,
    Prompt,
    Remark,
    Scheduled,
    Source,
    Todo,
)

_FIRST_BYTES, _LAST_BYTES = 2**20, 4 * 2**20
_PROMPT_CHARS, _REPLY_CHARS, _SUMMARY_CHARS, _TODO_CHARS = 16_000, 3_000, 6_000, 300
_TODOS_KEPT, _PROMPTS_READ, _EXCHANGES_READ = 60, 300, 60
_REMARKS_KEPT, _REMARKS_ANSWERED, _SCHEDULED_KEPT = 6, 3, 50
_KINDS = {Kind.PROMPT: PROMPT, Kind.GOAL: GOAL, Kind.ANSWER: ANSWER, Kind.APPROVAL: PLAN, Kind.REFUSAL: REFUSAL}
_WORDLESS = (Kind.WORK, Kind.TOOL_CALL, Kind.TOOL_RESULT)
_CHARS_MASKED = 2**20
_UNREAD = "The session's transcript"
_DAMAGED = f"{_UNREAD} is damaged or of an unknown form, so these notes may lack what it held."
# In an agent's words, such a block is mostly a copy of a file or of a tool's output.
_FENCED = r"(?ms)^[ \t]*```.*?(?:^[ \t]*```|\Z)"

Dated = tuple[int, Event]


def caught_up(notes: Notes, now: int) -> Notes:
    """With what the session has recorded since it was last read."""
    source = notes.source._replace(file=notes.source.file or transcript_of(notes.source))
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
    # A transcript whose tool calls we know, but none of its words, is of a form that we do not.
    if any(source.is_output or event.kind not in _WORDLESS for _, event in events):
        source = source._replace(understood=True)
    source = source._replace(read=feed.offset, heard=feed.grew_at)
    return noted(notes._replace(gap=gap, source=source), events)


def _new_lines(feed: Feed) -> Iterator[Line]:
    yield from feed.read(first=_FIRST_BYTES, last=_LAST_BYTES)
    last = feed.unfinished
    if last.record or not last.text.startswith("{"):  # Half a record is no damage: it is still being written.
        yield last


def transcript_of(source: Source) -> str:
    """A name may hold only a part of the session's id, so the file's first record has to give the whole."""
    for path in sorted(glob.glob(source.pattern), reverse=True):
        first = next(Feed(path).read(), None)
        if first and first.record and source.session in first.record.values():
            return path
    return ""


def noted(notes: Notes, events: Iterable[Dated]) -> Notes:
    source, before = notes.source, notes
    prompts: list[Prompt] = []
    remarks = list(notes.remarks)
    calls = {source.call_id: source.call}
    summary, reply, pieces, updated = "", "", False, notes.updated
    for at, event in events:
        if at <= notes.finished or 0 < source.until < at:
            continue
        match event.kind:
            case Kind.SESSION if is_session_id(event.id):
                # In a run's output the last one counts: a fresh start may follow a fork that failed.
                if source.is_output or not notes.source.session:
                    notes = notes._replace(source=source._replace(session=event.id))
            case kind if kind in _KINDS and not source.supervised:
                question = event.question or (calls.get(event.id, "") if event.id else "")
                if kind is Kind.REFUSAL:
                    question = _call_in_short(question)
                prompts.append(Prompt(at, event.text, _KINDS[kind], "", question, event.attached))
            case Kind.ATTACHMENT:
                owners = [each for each in (prompts or notes.words)[-1:] if abs(at - each.at) < SECOND]
                prompts += (owner._replace(attached=event.text) for owner in owners)
            case Kind.SCHEDULED:
                notes = _with_scheduled(notes, Scheduled(at, checksum(_kept(event.text, _PROMPT_CHARS))))
            case Kind.TOOL_CALL if not source.supervised:
                calls[event.id] = event.text
            case Kind.PROPOSAL if event.text.strip():
                remarks.append(Remark(at, event.text, is_plan=True))
            case Kind.REPLY if pieces and event.partial and reply:
                reply += event.text
                remarks[-1] = Remark(at, reply)
            case Kind.REPLY if event.text.strip():
                reply = event.text
                remarks.append(Remark(at, reply))
            case Kind.SUMMARY if event.text.strip():
                summary = event.text
            case Kind.TODOS | Kind.TODO:
                notes = _with_todos(notes, event)
        pieces, updated = event.partial and (pieces or bool(event.text.strip())), max(updated, at)
    if len(prompts) > 2 * _PROMPTS_READ:
        prompts[_PROMPTS_READ:-_PROMPTS_READ] = []
    remarks.sort(key=lambda remark: remark.at)
    notes = notes.with_prompts(_in_context(list(_cleaned(prompts)), notes.words, remarks))._replace(
        reply=_kept(reply, _REPLY_CHARS, prose_only=True) or notes.reply,
        summary=_kept(summary, _SUMMARY_CHARS, prose_only=True) or notes.summary,
        remarks=_latest(remarks, notes.remarks),
    )
    if notes._replace(source=source, remarks=before.remarks) != before:
        notes = notes._replace(updated=updated)
    call_id, call = calls.popitem()
    return notes._replace(source=notes.source._replace(call_id=call_id[:200], call=_call_in_short(call)))


def with_told(notes: Notes, dates: Sequence[int]) -> Notes:
    """Keeps what the agent had said before each `tell`, while we still know."""
    known = {remark.at: remark for remark in notes.told}
    spoke = sorted([*dates, *(prompt.at for prompt in notes.words)])
    told = (known.get(at) or Remark(at, _said_before(at, spoke, notes.remarks)) for at in dates)
    return notes._replace(told=tuple(remark for remark in told if remark.text))


def _cleaned(prompts: list[Prompt]) -> Iterator[Prompt]:
    for prompt in prompts:
        text = _kept(prompt.text, _PROMPT_CHARS)
        question, attached = _kept(prompt.question, _REPLY_CHARS), _kept(prompt.attached, _PROMPT_CHARS)
        is_said = text or prompt.kind == PLAN or question or (attached and not prompt.text)
        if is_said and not text.startswith("marvin-watch: "):  # Our own hook's words.
            yield prompt._replace(text=text, question=question, attached=attached)


def _in_context(prompts: list[Prompt], earlier: list[Prompt], remarks: list[Remark]) -> Iterator[Prompt]:
    """Each with the agent's words that it answers."""
    spoke = sorted(prompt.at for prompt in (*earlier, *prompts))
    approved = {prompt.at for prompt in prompts if prompt.kind == PLAN}
    for place, prompt in enumerate(prompts):
        if prompt.kind in (PROMPT, GOAL) and 0 < place < len(prompts) - _EXCHANGES_READ:
            yield prompt  # The notes would have no room for those words, and masking them takes time.
        elif prompt.kind != PLAN:
            asked = _said_before(prompt.at, spoke, remarks, with_plan=prompt.at not in approved)
            yield prompt._replace(asked=asked)
        elif prompt.text:
            yield prompt
        elif plans := [remark for remark in remarks if remark.is_plan and remark.at <= prompt.at]:
            yield prompt._replace(text=_text_of(plans[-1]))
        elif prompt.attached:
            yield prompt


def _said_before(at: int, spoke: list[int], remarks: Sequence[Remark], *, with_plan: bool = True) -> str:
    """Not the last reply alone: a tool call or a hook may have drawn a few more words after the question."""
    place = bisect_left(spoke, at)
    dates = (spoke[place - 1] if place else 0, at)
    first, last = (bisect_right(remarks, date, key=lambda remark: remark.at) for date in dates)
    plans = [remark for remark in remarks[first:last] if remark.is_plan and with_plan]
    said = [remark for remark in remarks[first:last] if not remark.is_plan or remark in plans[-1:]]
    texts = list(dict.fromkeys(_text_of(remark) for remark in reversed(said[-_REMARKS_KEPT:])))
    # A hook may give in one piece what a transcript gives in several.
    whole = [text for text in texts if not any(text != other and text in other for other in texts)]
    return both_ends("\n\n".join(reversed(whole[:_REMARKS_ANSWERED])), 2 * _REPLY_CHARS)


def _latest(remarks: list[Remark], stored: tuple[Remark, ...]) -> tuple[Remark, ...]:
    """With the latest plan, however old: the human may still approve it."""
    plans = [remark for remark in remarks if remark.is_plan]
    chosen = [*plans[-1:], *[remark for remark in remarks if not remark.is_plan][-2 * _REMARKS_KEPT :]]
    cleaned = (each if each in stored else each._replace(text=_text_of(each)) for each in chosen)
    once = sorted({(each.text, each.is_plan): each for each in cleaned}.values(), key=lambda remark: remark.at)
    return tuple(each for place, each in enumerate(once) if each.is_plan or place >= len(once) - _REMARKS_KEPT)


def _text_of(remark: Remark) -> str:
    """A plan keeps its code, which is a part of what is approved."""
    return _kept(remark.text, _PROMPT_CHARS) if remark.is_plan else _kept(remark.text, _REPLY_CHARS, prose_only=True)


def _call_in_short(call: str) -> str:
    """Its later lines may be a file's contents."""
    return one_line(_kept(call.partition("\n")[0], _REPLY_CHARS))


def _with_scheduled(notes: Notes, new: Scheduled) -> Notes:
    if any(each.checksum == new.checksum and each.at <= new.at for each in notes.scheduled):
        return notes
    return notes._replace(scheduled=(*notes.scheduled, new)[-_SCHEDULED_KEPT:])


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
    if not text:
        return ""
    text = plain(both_ends(before_any_handoff(text), _CHARS_MASKED))
    return both_ends(masked(re.sub(_FENCED, "[code left out]", text) if prose_only else text).strip(), chars)
