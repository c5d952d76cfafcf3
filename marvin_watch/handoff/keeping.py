"""Keeping what belongs to each task as work happens: its notes, and the working tree as it was when it began."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from marvin_watch.agents.events import Event
from marvin_watch.base.errors import MarvinError
from marvin_watch.base.shapes import as_document, rebuilt
from marvin_watch.base.times import SECOND
from marvin_watch.ferryman.signatures import Keyring
from marvin_watch.handoff import noting
from marvin_watch.handoff.shared import Shared, publish, read_shared, withdraw
from marvin_watch.handoff.worktree import Start, Tree, begin_look, checkout_used, start_of
from marvin_watch.memory import messages
from marvin_watch.memory.handover import RELEASED, Handover, handover_of, last_done
from marvin_watch.memory.lease import Lease
from marvin_watch.memory.messages import Message
from marvin_watch.memory.session_notes import (
    TELL,
    Notes,
    Prompt,
    Remark,
    Source,
    in_order,
    load_notes,
    notes_from,
    save_notes,
)
from marvin_watch.memory.task_store import has_fleet, read_tasks
from marvin_watch.memory.tasks import Origin, Task, Tasks, TaskState, title_of
from marvin_watch.memory.terms import load_local_term
from marvin_watch.project import home
from marvin_watch.project.home import NOWHERE, Home
from marvin_watch.project.locate import Project
from marvin_watch.system.files import locked, make_folder, remove_file

_HOOKS_DELAY = 10 * SECOND  # A transcript dates a prompt before the hook that opens its task.


def keep_notes(
    project: Project,
    keyring: Keyring,
    lease: Lease,
    now: int,
    source: Source | None = None,
    events: Sequence[Event] = (),
) -> Notes:
    """Bring the notes up to date. `source` is the holder's session, and `events` are what it has just done."""
    rules, where = project.handoff, project.home
    shared, said = read_shared(project, keyring), messages.said(project, keyring, lease)
    with locked(where.notes_lock, patience=2):  # Of their own: reading a transcript must not hold up a heartbeat.
        tasks = _read_tasks(project, now)  # Under the lock, or an older view could bring back older notes.
        kept = load_notes(where)
        _tidy(where, tasks, kept.task, keep_notes=rules.session)
        notes, left = up_to_date(kept, project, keyring, lease, tasks, shared, now)
        if left and rules.session:
            _shelve(with_messages(left, messages_of(left.task, tasks, said)), where)
        notes = noting.with_told(notes, [each.at for each in messages_of(notes.task, tasks, said)])
        if source:
            notes = noting.caught_up(_following(notes, source, handover_of(where, lease), tasks.current), now)
        notes = noting.noted(notes, ((now, event) for event in events))
        if not rules.session:  # Which session it is serves resuming, and is no word of anyone's.
            notes = Notes(finished=notes.finished, source=notes.source._replace(call=""), task=notes.task)
        if notes != kept:
            save_notes(where, notes)
    if rules.git and (notes.source.term_began == lease.start or is_the_humans(tasks.open)):
        folder = checkout_used(project.root, Path(notes.source.folder))
        _note_start(project, notes.task, folder, _work_began(project, lease, tasks.current, notes)[1])
    return notes


def up_to_date(
    kept: Notes, project: Project, keyring: Keyring, lease: Lease | None, tasks: Tasks, shared: list[Shared], now: int
) -> tuple[Notes, Notes | None]:
    """The current task's notes, and those of an unfinished task whose place it has taken. Writes nothing."""

    def read_on(notes: Notes) -> Notes:
        task = tasks.by_id(notes.task)
        if not task or not is_the_humans(task) or task.is_done:  # Another task's `done` does not end a parked one.
            notes = without_finished(notes, project, keyring, lease)
        notes = noting.caught_up(_closed(notes, lease), now)
        gave_up_with = task.summary if task and task.state is TaskState.STUCK else ""
        if task and gave_up_with and all(each.text != gave_up_with for each in notes.remarks):
            notes = notes._replace(remarks=(*notes.remarks, Remark(task.since, gave_up_with)))  # A `tell` answers it.
        for other in shared:
            notes = notes.joined(other.notes)
        return notes

    notes = read_on(kept)
    if not tasks.current or tasks.current.id == notes.task:
        return notes, None
    earlier = tasks.by_id(notes.task)
    left = None
    if earlier and not earlier.is_done:
        left = notes._replace(prompts=_before(tasks.current, notes.prompts))
    return read_on(for_current(notes, tasks, project.home, lease.start if lease else 0)), left


def share(project: Project, keyring: Keyring, lease: Lease, notes: Notes, now: int) -> None:
    if not project.handoff.share:
        withdraw(project)
    elif load_local_term(project.home).term == lease.term:  # The work is on this machine.
        tree = begin_look_at(project, lease, _read_tasks(project, now))()
        publish(project, keyring, Shared(project.agent, now, lease.term, notes, tree))


def _read_tasks(project: Project, now: int) -> Tasks:
    return Tasks() if has_fleet(project) else read_tasks(project, now)


def without_finished(notes: Notes, project: Project, keyring: Keyring, lease: Lease | None) -> Notes:
    """`done` itself may run in a sandbox, or on another machine, so the notes learn of it from the lease."""
    finished, by = last_done(handover_of(project.home, lease), lease) if lease else (0, "")
    return notes.after(finished) if keyring.trusts(by) else notes


def _closed(notes: Notes, lease: Lease | None) -> Notes:
    """A holder that let go or was replaced no longer speaks here. One that died may carry on, in a new term."""
    source = notes.source
    if not lease or source.until or not 0 < source.term_began <= lease.start:
        return notes
    if lease.start > source.term_began:
        return notes._replace(source=source._replace(until=lease.start))
    return notes if lease.death else notes._replace(source=source._replace(until=lease.released_at or 0))


def _following(notes: Notes, source: Source, handover: Handover, task: Task | None) -> Notes:
    known = notes.source
    same_term = known.term_began == source.term_began
    # What a run prints is read only while no hook has named its transcript.
    if known.term_began > source.term_began or (same_term and source.is_output):
        return notes
    if source.supervised and source.term_began < notes.finished and is_the_humans(task):
        return notes  # The run of the task before.
    if same_term and (known.session, known.file) == (source.session, source.file):
        return notes._replace(source=known._replace(folder=source.folder or known.folder))
    if (
        not same_term
        and known.session != source.session
        and handover.previous_end == RELEASED
        and not source.supervised
        and not is_the_humans(task)
    ):
        notes = notes.begun_afresh()
    if not same_term and known.session != source.session:  # Nobody in this session has seen them.
        notes = notes._replace(remarks=tuple(each for each in notes.remarks if each.is_plan))
    return notes._replace(source=source)


# What belongs to which task.


def is_the_humans(task: Task | None) -> bool:
    """We saw the human give it. Any other is known only from a brief or a death, some time after it began."""
    return task is not None and task.origin in (Origin.PROMPT, Origin.QUEUE, Origin.TELL)


def given_objective(task: Task | None) -> Prompt | None:
    """Of a task that no session began."""
    if not task or task.is_done or task.origin not in (Origin.QUEUE, Origin.TELL):
        return None
    return Prompt(task.began, task.text)


def for_current(notes: Notes, tasks: Tasks, where: Home, term_began: int) -> Notes:
    """`notes` are those that were kept last, which may be another task's."""
    task = tasks.current
    if task is None or task.id == notes.task:
        return notes
    with suppress(MarvinError, OSError):
        if shelved := home.load(_file(where, task.id, "notes"), notes_from, remedy=""):
            return shelved
    if objective := given_objective(task):
        return Notes(objective, finished=task.began - 1, task=task.id)

    unread = notes.source._replace(read=0, heard=0)
    if not is_the_humans(task):
        earlier = tasks.by_id(notes.task)
        if earlier and not earlier.is_done:
            source = unread if unread.term_began == term_began else Source()
            notes = notes.after(min(earlier.since, task.began))._replace(source=source)
        return notes._replace(task=task.id)
    spoke = max((prompt.at for prompt in _before(task, notes.words)), default=0)
    return Notes(
        finished=max(notes.finished, min(spoke, task.began - 1)),
        afresh=max(task.began - _HOOKS_DELAY, 0) if task.text else 0,  # A resumed session has older prompts.
        source=unread if unread.session == task.session else Source(),
        task=task.id,
    )


def _before(task: Task, prompts: Sequence[Prompt]) -> tuple[Prompt, ...]:
    """Without the one that opened this task. The watcher reads the transcript too, and may have come first."""
    return tuple(each for each in prompts if each.at <= task.began - _HOOKS_DELAY or title_of(each.text) != task.text)


def messages_of(id: int, tasks: Tasks, said: Sequence[Message]) -> list[Message]:
    task = tasks.by_id(id)
    if task is None or not is_the_humans(task):
        return list(said)
    others = {message for each in tasks.all if each.id != id for message in each.messages}
    return [each for each in said if each.id in task.messages or (each.at >= task.began and each.id not in others)]


def with_messages(notes: Notes, said: Sequence[Message]) -> Notes:
    notes = noting.with_told(notes, [each.at for each in said])
    asked = {remark.at: remark.text for remark in notes.told}
    known = {prompt.at for prompt in notes.prompts if prompt.kind == TELL}
    told = [Prompt(each.at, each.text, TELL, asked.get(each.at, "")) for each in said if each.at not in known]
    # The one that began the task is its objective.
    told = [each for each in told if not notes.objective or each.text != notes.objective.text]
    return notes._replace(prompts=tuple(in_order((*notes.prompts, *told))))


def _shelve(notes: Notes, where: Home) -> None:
    """Until their task is taken up again."""
    make_folder(where.of_tasks)
    home.save(_file(where, notes.task, "notes"), as_document(notes))


def _tidy(where: Home, tasks: Tasks, in_use: int, *, keep_notes: bool) -> None:
    """Nothing stays of a task that is done or dropped. `in_use` is the task whose notes are not on the shelf."""
    ids = [task.id for task in tasks.all if not task.is_done]
    wanted = {_file(where, id, "tree") for id in (0, *ids)}
    wanted |= {_file(where, id, "notes") for id in ids if keep_notes and id != in_use}
    for file in set(where.of_tasks.glob("*.json")) - wanted:
        remove_file(file)


def begin_look_at(project: Project, lease: Lease | None, tasks: Tasks) -> Callable[[], Tree | None]:
    """At the working tree, as that term's handoff shows it."""
    if project.home is NOWHERE or not project.handoff.git:
        return lambda: None
    notes = for_current(load_notes(project.home), tasks, project.home, lease.start if lease else 0)
    folder = checkout_used(project.root, Path(notes.source.folder))
    since, began = _work_began(project, lease, tasks.current, notes)
    start = (_saved_start(project.home, notes.task, folder, began) or Start(began)) if began else None
    return begin_look(folder, since if lease else None, [project.channel], start)


def _work_began(project: Project, lease: Lease | None, task: Task | None, notes: Notes) -> tuple[int, int]:
    """Since when commits count, and since when changed files do."""
    if task and is_the_humans(task) and (notes.objective or (task.text and task.began)):
        began = notes.objective.at if notes.objective else task.began  # A task that we met in mid-turn has no date.
        return began, began
    since = max(handover_of(project.home, lease).work_began, notes.finished) if lease else 0
    return since, notes.objective.at if notes.objective else since


def _saved_start(where: Home, task: int, folder: Path, began: int) -> Start | None:
    def build(document: dict[str, Any]) -> Start:
        return rebuilt(Start, document, marks=dict(document["marks"]))

    for id in (task, 0):  # A task that began with a brief was worked on before it had an id.
        with suppress(MarvinError, OSError):
            start = home.load(_file(where, id, "tree"), build, remedy="")
            if start and (start.at, start.folder) == (began, str(folder)):
                return start
    return None


def _note_start(project: Project, task: int, folder: Path, began: int) -> None:
    """Once for each task. The hook of its first prompt gets here before the agent has changed anything."""
    if not _saved_start(project.home, task, folder, began):
        start = start_of(folder, began, [project.channel])
        # This may be the slower of two looks, which has seen the agent's first edits.
        if start.is_whole or not _saved_start(project.home, task, folder, began):
            make_folder(project.home.of_tasks)
            home.save(_file(project.home, task, "tree"), start._asdict())


def _file(where: Home, task: int, what: str) -> Path:
    return where.of_tasks / f"{task}.{what}.json"
