"""What the holders' own sessions showed: the human's words, the to-do list, the last reply and summary."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from marvin_watch.base.errors import MarvinError
from marvin_watch.base.shapes import rebuilt
from marvin_watch.project import home
from marvin_watch.project.home import Home
from marvin_watch.system.files import locked

_WORDS_KEPT = 48_000  # Characters of prompts besides the first.
_PROMPTS_KEPT = 300


class Prompt(NamedTuple):
    at: int = 0
    text: str = ""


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
    in_turn: bool = False  # It does not end in a reply.
    until: int = 0  # When it ceased to be the holder's, if it has.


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

    def with_prompts(self, new: Iterable[Prompt]) -> "Notes":
        """A hook and a transcript both tell of a prompt, and a resumed session repeats it: each is kept once."""
        first, others = self.objective, list(self.prompts)
        for prompt in new:
            if prompt.at > self.finished and prompt not in self.prompts:
                first = first or (prompt if prompt.at > self.afresh else None)
                others.append(prompt)
        latest = sorted({prompt.text: prompt for prompt in sorted(others)}.values())
        # The first prompt counts again only if something else was said in between.
        if first and not any(first.at < prompt.at < _when(first.text, latest) for prompt in latest):
            latest = [prompt for prompt in latest if prompt.text != first.text]
        kept, room = [], _WORDS_KEPT
        for prompt in reversed(latest[-_PROMPTS_KEPT:]):
            if (room := room - len(prompt.text)) >= 0:
                kept.append(prompt)
        dropped = self.prompts_dropped or len(kept) < len(latest)
        return self._replace(objective=first, prompts=tuple(reversed(kept)), prompts_dropped=dropped)

    def begun_afresh(self) -> "Notes":
        """The human has started on something else, perhaps. Their earlier words stay, but set no objective."""
        earlier = sorted(filter(None, (self.objective, *self.prompts)))
        afresh = max((prompt.at for prompt in earlier), default=0)
        return Notes(afresh=afresh, finished=self.finished, prompts_dropped=self.prompts_dropped).with_prompts(earlier)

    def joined(self, other: "Notes") -> "Notes":
        """With the notes of another machine. The newer say where the work stands; the human's words add up."""
        finished = max(self.finished, other.finished)
        own = self.after(finished)
        older, newer = sorted((own, other.after(finished)), key=lambda notes: notes.updated)
        objectives = sorted(filter(None, (older.objective, newer.objective)))
        current = [objective for objective in objectives if objective.at > newer.afresh]
        return newer._replace(objective=next(iter(current), None), source=own.source).with_prompts(
            (*objectives, *older.prompts)
        )

    def after(self, finished: int) -> "Notes":
        """Without what belongs to a task that was done by then."""
        if finished <= self.finished:
            return self
        words = sorted(filter(None, (self.objective, *self.prompts)))
        later = self._replace(objective=None, prompts=()) if words and words[-1].at > finished else Notes()
        source = self.source if self.source.term_began > finished else Source()
        return later._replace(finished=finished, source=source).with_prompts(words)


def _when(text: str, prompts: list[Prompt]) -> int:
    return next((prompt.at for prompt in prompts if prompt.text == text), 0)


def load_notes(where: Home) -> Notes:
    try:
        return home.load(where.notes, notes_from, remedy="") or Notes()
    except (MarvinError, OSError):
        return Notes(gap="The notes that were kept on this machine could not be read.")


def change_notes(where: Home, change: Callable[[Notes], Notes]) -> Notes:
    """Under a lock of their own: reading a transcript must not hold up a heartbeat."""
    with locked(where.notes_lock, patience=2):
        before = load_notes(where)
        if (after := change(before)) != before:
            home.save(where.notes, as_document(after))
        return after


def as_document(notes: Notes) -> dict[str, Any]:
    return notes._asdict() | {
        "objective": notes.objective and notes.objective._asdict(),
        "prompts": [prompt._asdict() for prompt in notes.prompts],
        "todos": [todo._asdict() for todo in notes.todos],
        "source": notes.source._asdict(),
    }


def notes_from(document: dict[str, Any]) -> Notes:
    return rebuilt(
        Notes,
        document,
        objective=rebuilt(Prompt, document["objective"]) if document["objective"] else None,
        prompts=tuple(rebuilt(Prompt, prompt) for prompt in document["prompts"]),
        todos=tuple(rebuilt(Todo, todo) for todo in document["todos"]),
        source=rebuilt(Source, document["source"]),
    )
