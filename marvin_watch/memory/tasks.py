"""What the human wants done, and each step that a task can take. Pure. `task_store.py` keeps the tasks."""

import re
from collections.abc import Iterable
from enum import StrEnum, auto
from typing import NamedTuple

from marvin_watch.base.text import one_line, plain

MOST_QUEUED, MAX_TASK_BYTES = 100, 16_000
PASSED, FAILED, NO_CHECK = "passed", "failed", "none"
_CLOSED_KEPT, _IDS_KEPT = 50, 100
_LONGEST_TITLE, _LONGEST_QUESTION, _LONGEST_READ = 2_000, 500, 20_000


class TaskState(StrEnum):
    QUEUED = auto()
    OPEN = auto()
    PARKED = auto()
    FINISHED = auto()
    STUCK = auto()


class Origin(StrEnum):
    PROMPT = auto()
    BRIEF = auto()
    QUEUE = auto()
    TELL = auto()
    UNKNOWN = auto()  # An agent died, and nothing says what it was asked.


class Turn(StrEnum):
    """Where the work on a task was last seen to stand."""

    UNSEEN = auto()  # Only its brief can say.
    WORKING = auto()
    BACKGROUND = auto()  # The turn is over, and the session waits for its own job or wake-up.
    ENDED = auto()
    ASKED = auto()  # The turn ended in a question.
    INTERRUPTED = auto()
    HANDED = auto()  # A successor is to take it up.
    ON_RUN = auto()  # A successor of this machine's has it, or had it last.


class Parked(StrEnum):
    LEFT = auto()  # Its session was ended, or another task took its place.
    STOPPED = auto()
    UNDONE = auto()


class Steps(NamedTuple):
    """The sections of the brief that speak of one task. The others hold for the whole project."""

    objective: str = ""
    deadline: str = ""
    in_flight: str = ""
    waiting_on_human: str = ""
    next: str = ""


class Result(NamedTuple):
    """What a task had come to when `undo` parked it."""

    state: TaskState
    summary: str
    check: str
    is_done: bool
    left_uncommitted: bool


class Task(NamedTuple):
    id: int
    text: str  # The human's words, or a brief's objective. Masked.
    origin: Origin
    state: TaskState = TaskState.OPEN
    given: int = 0  # When it was queued, or opened at once.
    began: int = 0  # When it was first opened. Nothing that was said before belongs to it.
    since: int = 0  # When its state last changed.
    summary: str = ""  # The agent's words at `done`.
    check: str = NO_CHECK  # What the latest `done` saw.
    is_done: bool = False  # Finished by `done`. One whose turn just ended with no steps left can go on.
    parked: Parked = Parked.LEFT
    left_uncommitted: bool = False  # When it got stuck.
    before_undo: Result | None = None

    term: str = ""  # The last that worked on it.
    runs: tuple[str, ...] = ()
    messages: tuple[str, ...] = ()
    told: int = 0  # The date of a message that no agent has heard, and for which none was started.
    steps: Steps = Steps()

    session: str = ""  # The human's.
    attended: bool = False  # As `Agent.attended`.
    restarts: bool = False  # As `Agent.restarts`.
    spoke: int = 0  # The human's last words in that session.
    turn: Turn = Turn.UNSEEN
    turn_at: int = 0
    todos: int = 0  # Those that were open when the turn ended.
    planning: bool = False  # The human has not allowed edits yet.
    question: str = ""  # Like `error`, an agent's words: for alerts and pages, and never for a prompt.
    error: str = ""

    @property
    def is_open(self) -> bool:
        return self.state is TaskState.OPEN

    @property
    def check_in_words(self) -> str:
        """What we saw, as against what the agent says."""
        return "No check was run." if self.check == NO_CHECK else f"The check {self.check}."

    @property
    def has_steps(self) -> bool:
        return bool(self.todos or self.steps.next.strip())

    @property
    def is_at_rest(self) -> bool:
        """Its session has ended its turn, and hears nothing until the human types."""
        return self.turn in (Turn.ENDED, Turn.ASKED, Turn.INTERRUPTED)

    @property
    def is_unclaimed(self) -> bool:
        """No agent that we can see has worked on it, so a session's first prompt is about this task."""
        waits = self.turn is Turn.UNSEEN or (self.turn is Turn.HANDED and self.origin is Origin.TELL and not self.runs)
        return self.is_open and waits and not self.session

    def goes_on_in(self, term: str) -> bool:
        """Whether a brief or a death in that term is this task's."""
        if self.state is not TaskState.FINISHED:
            return True
        return not self.is_done and (self.term == term or self.origin is Origin.BRIEF)

    def to(self, state: TaskState, now: int) -> "Task":
        if state is self.state:
            return self
        task = self._replace(state=state, since=now, parked=Parked.LEFT, left_uncommitted=False, before_undo=None)
        return (
            task._replace(began=self.began or now, is_done=False, summary="", check=NO_CHECK) if task.is_open else task
        )

    def at_turn(self, turn: Turn, now: int) -> "Task":
        return self if turn is self.turn else self._replace(turn=turn, turn_at=now, question="")

    def parked_by(self, why: Parked, now: int) -> "Task":
        return self.to(TaskState.PARKED, now)._replace(parked=why)

    def undone(self, now: int) -> "Task":
        result = self.before_undo
        if self.state in (TaskState.FINISHED, TaskState.STUCK):
            result = Result(self.state, self.summary, self.check, self.is_done, self.left_uncommitted)
        task = self.parked_by(Parked.UNDONE, now)
        return task._replace(since=now, summary="", check=NO_CHECK, is_done=False, before_undo=result)

    def redone(self, now: int) -> "Task":
        """The undo has been taken back."""
        result = self.before_undo
        return self.to(result.state, now)._replace(**result._asdict()) if result else self

    def handed(self, now: int) -> "Task":
        return self.to(TaskState.OPEN, now).at_turn(Turn.HANDED, now)._replace(told=0, error="")

    def working(self, now: int) -> "Task":
        """Its session is at work with no word from the human, which takes up nothing that was parked or done."""
        if self.is_done or self.state not in (TaskState.OPEN, TaskState.FINISHED) or self.turn is Turn.HANDED:
            return self
        return self.to(TaskState.OPEN, now).at_turn(Turn.WORKING, now)._replace(error="")

    def turn_ended(self, now: int, *, question: str, todos: int, background: bool) -> "Task":
        is_stopped = self.attended and self.parked is Parked.STOPPED  # `stop` leaves the human's own session at work.
        if not (self.is_open or is_stopped) or self.turn is Turn.HANDED:
            return self
        turn = Turn.ASKED if question else Turn.BACKGROUND if background else Turn.ENDED
        task = self._replace(turn=turn, turn_at=now, question=question, todos=todos)
        return task.to(TaskState.FINISHED, now) if turn is Turn.ENDED and not task.has_steps else task

    def left(self, now: int) -> "Task":
        """The human has ended its session, or has turned to something else."""
        if not self.is_open:
            return self
        if self.origin is Origin.QUEUE and not self.runs and not self.session:
            return self.to(TaskState.QUEUED, now)._replace(turn=Turn.UNSEEN, began=0)
        is_unseen = self.turn is Turn.UNSEEN and self.origin is Origin.BRIEF
        is_over = (is_unseen or self.turn in (Turn.ENDED, Turn.ASKED)) and not self.has_steps
        return self.to(TaskState.FINISHED if is_over else TaskState.PARKED, now)


class Seen(NamedTuple):
    """The records that the tasks have been brought up to. Each counts once."""

    term: str = ""
    brief: int = 0
    release: str = ""
    stop: int = 0
    check: int = 0
    messages: tuple[str, ...] = ()


class Tasks(NamedTuple):
    all: tuple[Task, ...] = ()  # The oldest first.
    current_id: int = 0
    last_id: int = 0
    seen: Seen = Seen()
    fault: str = ""  # Why those that were stored could not be read.

    @property
    def current(self) -> Task | None:
        """The one that is open, or else the last that was. The notes and the brief speak of it."""
        return self.by_id(self.current_id)

    @property
    def open(self) -> Task | None:
        return self.current if self.current and self.current.is_open else None

    def by_id(self, id: int) -> Task | None:
        return next((task for task in self.all if task.id == id), None)

    def ended_in(self, term: str) -> Task | None:
        ended = (task for task in self.all if task.term == term and (task.is_done or task.state is TaskState.STUCK))
        return max(ended, key=lambda task: task.since, default=None)

    def in_state(self, state: TaskState) -> list[Task]:
        return [task for task in self.all if task.state is state]

    def with_changed(self, task: Task) -> "Tasks":
        return self._replace(all=tuple(task if each.id == task.id else each for each in self.all))

    def without(self, id: int) -> "Tasks":
        return self._replace(all=tuple(task for task in self.all if task.id != id))

    def with_current(self, task: Task, now: int) -> "Tasks":
        """Only one task is open at a time, so the one before it is left."""
        tasks = self.with_changed(self.open.left(now)) if self.open and self.open.id != task.id else self
        return tasks.with_changed(task)._replace(current_id=task.id)

    def with_queued(self, text: str, now: int) -> "Tasks":
        return self._with_new(Task(self.last_id + 1, text, Origin.QUEUE, TaskState.QUEUED, given=now, since=now))

    def with_opened(self, text: str, origin: Origin, now: int, began: int | None = None) -> "Tasks":
        began = now if began is None else began
        task = Task(self.last_id + 1, text, origin, given=began, began=began, since=now, term=self.seen.term)
        return self._with_new(task).with_current(task, now)

    def prompted(self, text: str, sessions: tuple[str, ...], now: int) -> "Tasks":
        """The human has typed. `sessions` is that session, and then its own earlier ones, before each /clear."""
        tasks, task = self, self._continued_by(sessions)
        if task is None:
            tasks = self.with_opened(text, Origin.PROMPT, now)
            task = tasks.all[-1]
        task = task.to(TaskState.OPEN, now).at_turn(Turn.WORKING, now)
        task = task._replace(text=task.text or text, session=sessions[0], spoke=now, term=self.seen.term, error="")
        return tasks.with_current(task, now)

    def left_by(self, term: str, now: int) -> "Tasks":
        """The human has ended that term's session."""
        if not self.open or self.open.term != term or self.open.turn is Turn.HANDED:
            return self
        return self.with_changed(self.open.left(now))

    def taken_for(self, term: str) -> "Tasks":
        """The current task's session has begun this term."""
        tasks = self.with_changed(self.current._replace(term=term)) if self.current else self
        return tasks._replace(seen=self.seen._replace(term=term))

    def next_for_hand_over(self) -> Task | None:
        """The open task, or else the last that was parked, the first in the queue, or the last that got stuck."""
        parked, stuck = (  # Of those that one undo parked, the first: the others may build on it.
            sorted(self.in_state(state), key=lambda task: (task.since, -task.id))[-1:]
            for state in (TaskState.PARKED, TaskState.STUCK)
        )
        return next(iter([*self.in_state(TaskState.OPEN), *parked, *self.in_state(TaskState.QUEUED), *stuck]), None)

    def in_the_way(self) -> Task | None:
        """The task that the queue waits for."""
        stuck = (task for task in self.in_state(TaskState.STUCK) if task.left_uncommitted)
        return next(iter([*self.in_state(TaskState.OPEN), *self.in_state(TaskState.PARKED), *stuck]), None)

    def _continued_by(self, sessions: tuple[str, ...]) -> Task | None:
        if self.open and (self.open.session in sessions or self.open.is_unclaimed):
            return self.open
        own = [task for task in self.all if task.session == sessions[0]]
        return own[-1] if own and not own[-1].is_done else None

    def _with_new(self, task: Task) -> "Tasks":
        """Of finished tasks the oldest are forgotten, and none keeps its brief."""
        finished = [each.id for each in self.in_state(TaskState.FINISHED) if each.id != self.current_id]
        kept = (
            each._replace(steps=Steps()) if each.id in finished else each
            for each in self.all
            if each.id not in finished[:-_CLOSED_KEPT]
        )
        return self._replace(all=(*kept, task), last_id=task.id)


def with_id(ids: tuple[str, ...], id: str) -> tuple[str, ...]:
    return ids if id in ids else (*ids, id)[-_IDS_KEPT:]


def open_among(statuses: Iterable[str]) -> int:
    """Of a to-do list."""
    return sum(status not in ("completed", "cancelled", "deleted") for status in statuses)


def title_of(words: str) -> str:
    from marvin_watch.base.secrets import masked  # Not for an ordinary tool call.

    return masked(plain(words[:_LONGEST_READ])).strip()[:_LONGEST_TITLE]


def question_in(reply: str) -> str:
    """The end of a reply, if its last paragraph asks something. A list of choices may follow that paragraph."""
    prose = re.sub(r"(?ms)^[ \t]*```.*?(?:^[ \t]*```|\Z)", "", reply[-_LONGEST_READ:])
    paragraphs = re.split(r"\n\s*\n", prose.strip())
    for start in reversed(range(len(paragraphs))):
        if re.search(r"\?(?:[\s*_\"')\]]|\Z)|[\uff1f\u061f]", re.sub(r"`[^`\n]*`", "code", paragraphs[start])):
            return _last_words("\n".join(paragraphs[start:]))
        if not re.match(r"\s*[*_]*(?:[-*\u2022] |\(?\w{1,2}[.)])", paragraphs[start]):
            break
    return ""


def _last_words(text: str) -> str:
    from marvin_watch.base.secrets import masked

    line = one_line(masked(text), _LONGEST_READ)
    return line if len(line) <= _LONGEST_QUESTION else "…" + line[1 - _LONGEST_QUESTION :]
