"""What the holders' own sessions showed: the human's words, the to-do list, the last reply and summary."""

from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from marvin_watch.base import shapes
from marvin_watch.base.errors import MarvinError
from marvin_watch.base.text import both_ends, checksum
from marvin_watch.base.times import SECOND
from marvin_watch.project import home
from marvin_watch.project.home import Home

PROMPT, GOAL, ANSWER, PLAN, REFUSAL, TELL = "prompt", "goal", "answer", "plan", "refusal", "tell"

_WORDS_KEPT = 48_000  # Characters of prompts besides the first.
_PROMPTS_KEPT = 300
_SELF_CONTAINED = 200  # A longer message says what it means without the words before it.
_LATEST_EXCHANGES = 5
_SAME_MOMENT = 2 * SECOND  # A hook and a transcript date one prompt a little apart.


class Prompt(NamedTuple):
    """One thing that the human said or decided."""

    at: int = 0
    text: str = ""  # Of a PLAN, the plan that they approved.
    kind: str = PROMPT
    asked: str = ""  # The agent's words before it.
    question: str = ""  # The question that an ANSWER is to, or the call that a REFUSAL stopped.
    attached: str = ""  # A slash command's text, and the paths of images.

    @property
    def identity(self) -> tuple[str, str, str]:
        return self.kind, self.text, self.question.partition("\n")[0]

    def repeats(self, earlier: "Prompt") -> bool:
        """Of two with one identity. A second "yes" is news if it answers something else."""
        if self.asked in earlier.asked or self.at == earlier.at or len(self.text) > _SELF_CONTAINED:
            return True
        return earlier.asked in self.asked and (bool(earlier.asked) or self.at - earlier.at < _SAME_MOMENT)

    def filled_from(self, other: "Prompt") -> "Prompt":
        attached = max(self.attached, other.attached, key=len)
        if self.attached not in attached or other.attached not in attached:
            attached = f"{self.attached}\n{other.attached}"
        asked, question = max(self.asked, other.asked, key=len), max(self.question, other.question, key=len)
        return self._replace(asked=asked, question=question, attached=attached)


class Remark(NamedTuple):
    """Something that the agent said."""

    at: int = 0
    text: str = ""
    is_plan: bool = False  # It waits for the human's approval.


class Scheduled(NamedTuple):
    """A prompt that the agent has arranged to be given."""

    at: int = 0
    checksum: str = ""


class Todo(NamedTuple):
    id: str = ""
    text: str = ""
    status: str = ""


class Source(NamedTuple):
    """A holder's session, and how far its record has been read."""

    term_began: int = 0
    cli: str = ""  # Empty if it is not known.
    session: str = ""
    file: str = ""  # Its transcript, or else what it printed.
    is_output: bool = False
    folder: str = ""  # Where it works.
    supervised: bool = False  # A watcher launched it, so no prompt in it is the human's.
    pattern: str = ""  # Where its transcript will be, until `file` is known.
    read: int = 0  # Bytes.
    understood: bool = False  # Something in the record has made sense.
    heard: int = 0  # When the record last grew.
    until: int = 0  # When it ceased to be the holder's, if it has.
    call_id: str = ""  # Of its latest tool call, which the human may yet refuse.
    call: str = ""


class Notes(NamedTuple):
    objective: Prompt | None = None  # The human's first prompt.
    prompts: tuple[Prompt, ...] = ()  # The latest of the others, the oldest first.
    todos: tuple[Todo, ...] = ()
    todos_by: str = ""  # The session that wrote them.
    reply: str = ""
    summary: str = ""
    gap: str = ""  # What could not be read, as a sentence.
    prompts_dropped: bool = False
    updated: int = 0
    afresh: int = 0  # What was said before this sets no objective.
    finished: int = 0  # What was said before this belongs to a task that is done.
    source: Source = Source()
    remarks: tuple[Remark, ...] = ()  # The latest few, which the human's next words may answer.
    told: tuple[Remark, ...] = ()  # What the agent had said before each `tell`, under the date of that.
    scheduled: tuple[Scheduled, ...] = ()
    task: int = 0  # The id of the task that they belong to. A fleet has none.

    @property
    def words(self) -> list[Prompt]:
        return in_order(filter(None, (self.objective, *self.prompts)))

    @property
    def open_plan(self) -> str:
        """One that the agent has put forward since the human last spoke."""
        spoke = max((prompt.at for prompt in self.words), default=0)
        return next((each.text for each in reversed(self.remarks) if each.is_plan and each.at > spoke), "")

    def with_prompts(self, new: Iterable[Prompt]) -> "Notes":
        """A hook and a transcript both tell of a prompt, and a resumed session repeats it: each is kept once."""
        fresh = [prompt for prompt in new if prompt.at > self.finished]
        others = in_order(prompt for prompt in (*self.prompts, *fresh) if not self._is_scheduled(prompt))
        first = self.objective if self.objective and not self._is_scheduled(self.objective) else None
        openers = (each for each in in_order(fresh) if each.kind in (PROMPT, GOAL) and each.at > self.afresh)
        first = first or next((each for each in openers if not self._is_scheduled(each)), None)
        if first:
            first, others = _without_repeats_of(first, others)
        latest = _each_once(others)
        kept, room = [], _WORDS_KEPT
        for prompt in reversed(shortened(latest[-_PROMPTS_KEPT:], room, both_ends)):
            if (room := room - _size(prompt)) >= 0:
                kept.append(prompt)
        dropped = self.prompts_dropped or len(kept) < len(latest)
        return self._replace(objective=first, prompts=tuple(reversed(kept)), prompts_dropped=dropped)

    def _is_scheduled(self, prompt: Prompt) -> bool:
        dates = (each.at for each in self.scheduled if each.checksum == checksum(prompt.text))
        return any(prompt.at > at - _SAME_MOMENT for at in dates)

    def begun_afresh(self) -> "Notes":
        """The human has started on something else, perhaps. Their earlier words stay, but set no objective."""
        earlier = self.words
        afresh = max((prompt.at for prompt in earlier), default=0)
        notes = Notes(afresh=afresh, finished=self.finished, prompts_dropped=self.prompts_dropped, task=self.task)
        return notes.with_prompts(earlier)

    def joined(self, other: "Notes") -> "Notes":
        """With the notes of another machine. The newer say where the work stands; the human's words add up."""
        finished = max(self.finished, other.finished)
        own = self.after(finished)
        older, newer = sorted((own, other.after(finished)), key=lambda notes: notes.updated)
        objectives = sorted(filter(None, (older.objective, newer.objective)))
        current = [objective for objective in objectives if objective.at > newer.afresh]
        return newer._replace(objective=next(iter(current), None), source=own.source, task=own.task).with_prompts(
            (*objectives, *older.prompts)
        )

    def after(self, finished: int) -> "Notes":
        """Without what belongs to a task that was done by then."""
        if finished <= self.finished:
            return self
        words = self.words
        later = self._replace(objective=None, prompts=()) if words and words[-1].at > finished else Notes()
        source = self.source if self.source.term_began > finished else Source()
        return later._replace(finished=finished, source=source, task=self.task).with_prompts(words)


def in_order(prompts: Iterable[Prompt]) -> list[Prompt]:
    return sorted(prompts, key=lambda prompt: prompt.at)


def _without_repeats_of(first: Prompt, others: list[Prompt]) -> tuple[Prompt, list[Prompt]]:
    """The first prompt counts again only if something else was said in between."""
    rest: list[Prompt] = []
    for prompt in others:
        is_next = not rest or rest[-1].at <= first.at or prompt.kind == GOAL
        if prompt.identity == first.identity and is_next and (prompt.kind == GOAL or prompt.repeats(first)):
            first = first.filled_from(prompt._replace(asked=""))
        else:
            rest.append(prompt)
    return first, rest


def _each_once(prompts: list[Prompt]) -> list[Prompt]:
    kept: dict[int, Prompt] = {}
    places: dict[tuple[str, str, str], int] = {}
    goal = ""
    for place, prompt in enumerate(prompts):
        if prompt.kind == GOAL:
            if prompt.text == goal:  # A CLI records its goal again whenever it makes progress.
                continue
            goal = prompt.text
        twin = places.get(prompt.identity)
        if twin is not None and prompt.repeats(kept[twin]):
            kept[place] = prompt.filled_from(kept.pop(twin))
        else:
            kept[place] = prompt
        places[prompt.identity] = place
    return list(kept.values())


def _size(prompt: Prompt) -> int:
    return len(prompt.text) + len(prompt.asked) + len(prompt.question) + len(prompt.attached)


def shortened(prompts: Sequence[Prompt], room: int, cut: Callable[[str, int], str]) -> list[Prompt]:
    """As near to `room` as they come with none left out. `cut` takes the middle out of a text."""
    result = list(prompts)
    excess = sum(map(_size, result)) - room

    def trim(places: Iterable[int], fields: Sequence[str], floor: int) -> None:
        """The longest first, and no further than is needed."""
        nonlocal excess
        sizes = {(at, name): len(getattr(result[at], name)) for at in places for name in fields}
        level = max(floor, even_share(list(sizes.values()), sum(sizes.values()) - excess)) if floor else 0
        for (at, name), size in sizes.items():
            if excess > 0 and size > level:
                text = cut(getattr(prompts[at], name), level) if level else ""
                changed: dict[str, Any] = {name: text}
                result[at] = result[at]._replace(**changed)
                excess -= size - len(text)

    everything = range(len(result))
    messages = [at for at in everything if result[at].kind != PLAN]
    # The shorter a message is, the more it leans on the agent's words.
    older = sorted(everything[:-_LATEST_EXCHANGES], key=lambda at: len(result[at].text) <= _SELF_CONTAINED // 4)
    trim(messages, ("text", "attached"), 3_000)
    trim(everything, ("text",), 8_000)
    for at in older:
        trim([at], ("asked",), 300)
    trim(messages, ("text", "attached"), 600)
    trim(older, ("asked",), 0)
    trim(everything, ("text", "attached", "question"), 300)
    trim(everything[:-1], ("asked",), 300)
    trim(everything[-1:], ("asked",), 1_500)
    return result


def even_share(sizes: list[int], room: int) -> int:
    """The size to cut the longest down to, so that together they take no more than the room."""
    taken = accumulate(sorted(sizes)[:-1], initial=0)
    return max((room - used) // max(len(sizes) - number, 1) for number, used in enumerate(taken))


def load_notes(where: Home) -> Notes:
    try:
        return home.load(where.notes, notes_from, remedy="") or Notes()
    except (MarvinError, OSError):
        return Notes(gap="The notes that were kept on this machine could not be read.")


def save_notes(where: Home, notes: Notes) -> None:
    """Call with the notes' own lock held."""
    home.save(where.notes, shapes.as_document(notes))


def notes_from(document: dict[str, Any]) -> Notes:
    return shapes.rebuilt(Notes, document)
