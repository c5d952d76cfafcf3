"""What a handoff holds besides the channel's records: gathering it, and keeping it as work happens."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from marvin_watch.agents.events import Event
from marvin_watch.base import shapes
from marvin_watch.base.errors import MarvinError
from marvin_watch.base.secrets import masked_data
from marvin_watch.base.shapes import rebuilt
from marvin_watch.base.times import SECOND
from marvin_watch.ferryman.codec import compact
from marvin_watch.ferryman.names import fold
from marvin_watch.ferryman.signatures import Keyring
from marvin_watch.ferryman.timestamps import Instant
from marvin_watch.handoff import noting
from marvin_watch.handoff.worktree import Start, Tree, begin_look, checkout_used, start_of
from marvin_watch.memory import messages
from marvin_watch.memory.ending import How
from marvin_watch.memory.handover import RELEASED, Handover, handover_of, last_done
from marvin_watch.memory.lease import Lease, term_name
from marvin_watch.memory.messages import Message
from marvin_watch.memory.own_records import FOLDER, is_diverted, read_records, write_if_changed
from marvin_watch.memory.session_notes import (
    TELL,
    Notes,
    Prompt,
    Source,
    as_document,
    change_notes,
    in_order,
    load_notes,
    notes_from,
)
from marvin_watch.memory.survey import Survey
from marvin_watch.memory.task_store import has_fleet, read_tasks
from marvin_watch.memory.tasks import Origin, Task, Tasks, title_of
from marvin_watch.memory.terms import load_local_term
from marvin_watch.project import home
from marvin_watch.project.home import NOWHERE, Home
from marvin_watch.project.locate import Project
from marvin_watch.system.files import make_folder, remove_file

_HOOKS_DELAY = 10 * SECOND  # A transcript dates a prompt before the hook that opens its task.

_VERSION, _PREFIX = 1, "handoff."


# What belongs to which task: its notes, its messages, and the working tree as it was when the task began.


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

    source = notes.source._replace(read=0, heard=0) if notes.source.term_began == term_began else Source()
    if not is_the_humans(task):
        earlier = tasks.by_id(notes.task)
        if earlier and not earlier.is_done:
            notes = notes.after(min(earlier.since, task.began))._replace(source=source)
        return notes._replace(task=task.id)
    spoke = max((prompt.at for prompt in notes.words if not _has_opened(prompt, task)), default=0)
    return Notes(
        finished=max(notes.finished, min(spoke, task.began - 1)),
        afresh=max(task.began - _HOOKS_DELAY, 0) if task.text else 0,  # A resumed session has older prompts.
        source=source if source.session == task.session else Source(),
        task=task.id,
    )


def _has_opened(prompt: Prompt, task: Task) -> bool:
    """The transcript may have been read before the prompt's task was opened."""
    return prompt.at > task.began - _HOOKS_DELAY and title_of(prompt.text) == task.text


def messages_of(id: int, tasks: Tasks, said: Sequence[Message]) -> list[Message]:
    task = tasks.by_id(id)
    if task is None or not is_the_humans(task):
        return list(said)
    others = {message for each in tasks.all if each.id != id for message in each.messages}
    return [each for each in said if each.id in task.messages or (each.at >= task.began and each.id not in others)]


def with_messages(notes: Notes, said: Sequence[Message]) -> Notes:
    asked = {remark.at: remark.text for remark in notes.told}
    known = {prompt.at for prompt in notes.prompts if prompt.kind == TELL}
    told = [Prompt(each.at, each.text, TELL, asked.get(each.at, "")) for each in said if each.at not in known]
    # The one that began the task is its objective.
    told = [each for each in told if not notes.objective or each.text != notes.objective.text]
    return notes._replace(prompts=tuple(in_order((*notes.prompts, *told))))


def shelve(notes: Notes, where: Home) -> None:
    """Until their task is taken up again."""
    make_folder(where.of_tasks)
    home.save(_file(where, notes.task, "notes"), as_document(notes))


def tidy(where: Home, tasks: Tasks, in_use: int, *, keep_notes: bool) -> None:
    """Nothing stays of a task that is done or dropped. `in_use` is the task whose notes are not on the shelf."""
    ids = [task.id for task in tasks.all if not task.is_done]
    wanted = {_file(where, id, "tree") for id in (0, *ids)}
    wanted |= {_file(where, id, "notes") for id in ids if keep_notes and id != in_use}
    for file in set(where.of_tasks.glob("*.json")) - wanted:
        remove_file(file)


def saved_start(where: Home, task: int, folder: Path, began: int) -> Start | None:
    def build(document: dict[str, Any]) -> Start:
        return rebuilt(Start, document, marks=dict(document["marks"]))

    for id in (task, 0):  # A task that began with a brief was worked on before it had an id.
        with suppress(MarvinError, OSError):
            start = home.load(_file(where, id, "tree"), build, remedy="")
            if start and (start.at, start.folder) == (began, str(folder)):
                return start
    return None


def note_start(project: Project, task: int, folder: Path, began: int) -> None:
    """Once for each task. The hook of its first prompt gets here before the agent has changed anything."""
    if not saved_start(project.home, task, folder, began):
        start = start_of(folder, began, [project.channel])
        # This may be the slower of two looks, which has seen the agent's first edits.
        if start.is_whole or not saved_start(project.home, task, folder, began):
            make_folder(project.home.of_tasks)
            home.save(_file(project.home, task, "tree"), start._asdict())


def _file(where: Home, task: int, what: str) -> Path:
    return where.of_tasks / f"{task}.{what}.json"


# `share = true`: the session notes and the working tree as a signed record, for successors on other machines.


class _Record(NamedTuple):
    version: int
    project: str
    agent: str
    at: Instant
    term: str
    notes: str  # JSON, as is `tree`: what they hold can grow without a change to what is signed.
    tree: str
    signed_by: str | None = None
    signature: str | None = None

    def signed_text(self) -> str:
        return compact(["marvin-watch-handoff", *self[:-2]])

    def author(self) -> str:
        return self.agent

    def path(self) -> str:
        return _path(self.agent)


class Shared(NamedTuple):
    agent: str
    at: int
    term: str
    notes: Notes
    tree: Tree | None


def read_shared(project: Project, keyring: Keyring) -> list[Shared]:
    """What other machines share, if it verifies and they are trusted here."""
    found, records = [], {}
    with suppress(OSError):  # The handoff can do without them.
        records = read_records(_Record, _PREFIX, project, keyring)
    for name, (record, _) in records.items():
        if keyring.trusts(name) and name != fold(project.agent) and record.version == _VERSION:
            with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
                notes, tree = notes_from(json.loads(record.notes)), json.loads(record.tree)
                found.append(Shared(name, record.at, record.term, notes, tree and rebuilt(Tree, tree)))
    return found


def publish(project: Project, keyring: Keyring, shared: Shared) -> None:
    notes = json.dumps(as_document(shared.notes._replace(source=Source(), todos_by="")))
    tree = json.dumps(shared.tree and masked_data(tree_data(shared.tree)))
    record = _Record(_VERSION, project.ferryman_id or "", shared.agent, shared.at, shared.term, notes, tree)
    before, _ = read_records(_Record, _PREFIX, project, keyring).get(fold(shared.agent), (None, 0))
    write_if_changed(record, before, project, keyring)


def withdraw(project: Project) -> None:
    if not is_diverted(project):
        remove_file(project.channel / _path(project.agent))


def tree_data(tree: Tree) -> dict[str, Any]:
    data: dict[str, Any] = shapes.as_document(tree)
    return data


def _path(agent: str) -> str:
    return f"{FOLDER}/{_PREFIX}{agent}.json"


class Findings(NamedTuple):
    handover: Handover = Handover()
    notes: Notes = Notes()
    tree: Tree | None = None
    shared: Sequence[Shared] = ()  # The working trees of other machines on which the work was last done.
    undone: int = 0  # When the human took runs of this task back.

    @property
    def last_session(self) -> Source | None:
        """The session of the holder before this term, if that ran here and is known."""
        source = self.notes.source
        return source if source.session and source.term_began == self.handover.previous_began else None


def gather(survey: Survey) -> Findings:
    """Writes nothing. Git works while the transcript is read."""
    project, lease = survey.project, survey.situation.holder and survey.situation.holder.lease
    rules, handover = project.handoff, handover_of(project.home, lease)
    tasks = tasks_of(survey)
    looking = begin_look_at(project, lease, tasks)
    keyring = survey.membership.keyring
    shared = read_shared(project, keyring)
    notes = _current(_unfinished(load_notes(project.home), tasks, project, keyring, lease), lease, shared, survey.now)
    kept, notes = notes, for_current(notes, tasks, project.home, lease.start if lease else 0)
    if notes.task != kept.task and tasks.current and notes.source.session == tasks.current.session:
        notes = noting.caught_up(notes, survey.now)  # Its session may have ended before any notes of it were kept.
    terms = (handover.term, term_name(handover.previous_agent, handover.previous_began))
    trees = [each for each in shared if rules.git and each.term in terms]
    said = messages_of(notes.task, tasks, messages.said(project, keyring, lease))
    if rules.session:
        notes = noting.with_told(notes, [each.at for each in said])
    else:
        notes = Notes(given_objective(tasks.current), source=notes.source)
    return Findings(handover, with_messages(notes, said), looking(), trees, _undone(project, lease, notes))


def tasks_of(survey: Survey) -> Tasks:
    """In a fleet the notes follow the lease alone."""
    return Tasks() if survey.has_fleet else survey.tasks


def _undone(project: Project, lease: Lease | None, notes: Notes) -> int:
    from marvin_watch.snapshots.store import Store  # Not for a hook that only takes notes.

    with suppress(MarvinError):
        if project.home is not NOWHERE and (at := Store(project.home.snapshots, project.root).last_undo()) is not None:
            return at if at > max(notes.finished, notes.objective.at if notes.objective else 0) else 0
    return (lease.released_at or 0) if lease and lease.ended(How.UNDONE) else 0  # On another machine.


def begin_look_at(project: Project, lease: Lease | None, tasks: Tasks) -> Callable[[], Tree | None]:
    """At the working tree, as that term's handoff shows it."""
    if project.home is NOWHERE or not project.handoff.git:
        return lambda: None
    notes = for_current(load_notes(project.home), tasks, project.home, lease.start if lease else 0)
    folder = checkout_used(project.root, Path(notes.source.folder))
    since, began = _work_began(project, lease, tasks.current, notes)
    start = (saved_start(project.home, notes.task, folder, began) or Start(began)) if began else None
    return begin_look(folder, since if lease else None, [project.channel], start)


def _work_began(project: Project, lease: Lease | None, task: Task | None, notes: Notes) -> tuple[int, int]:
    """Since when commits count, and since when changed files do."""
    if task and is_the_humans(task) and (notes.objective or (task.text and task.began)):
        began = notes.objective.at if notes.objective else task.began  # A task that we met in mid-turn has no date.
        return began, began
    since = max(handover_of(project.home, lease).work_began, notes.finished) if lease else 0
    return since, notes.objective.at if notes.objective else since


def keep_notes(
    project: Project,
    keyring: Keyring,
    lease: Lease,
    now: int,
    source: Source | None = None,
    events: Sequence[Event] = (),
) -> Notes:
    """Bring the notes up to date. `source` is the holder's session, and `events` are what it has just done."""
    rules = project.handoff
    shared = read_shared(project, keyring)
    said, tasks = messages.said(project, keyring, lease), Tasks()

    def change(notes: Notes) -> Notes:
        nonlocal tasks
        tasks = _read_tasks(project, now)  # Under the lock, or an older view could bring back older notes.
        tidy(project.home, tasks, notes.task, keep_notes=rules.session)
        notes = _current(_unfinished(notes, tasks, project, keyring, lease), lease, shared, now)
        own = messages_of(notes.task, tasks, said)
        notes = noting.with_told(notes, [each.at for each in own])
        if (current := for_current(notes, tasks, project.home, lease.start)).task != notes.task:
            if rules.session and (left := tasks.by_id(notes.task)) and not left.is_done:
                prompts = (each for each in notes.prompts if not (tasks.current and _has_opened(each, tasks.current)))
                shelve(with_messages(notes._replace(prompts=tuple(prompts)), own), project.home)
            notes = current
        if source:
            notes = noting.caught_up(_following(notes, source, handover_of(project.home, lease), tasks.current), now)
        notes = noting.noted(notes, ((now, event) for event in events))
        # Which session it is serves resuming, and is no word of anyone's.
        return (
            notes
            if rules.session
            else Notes(finished=notes.finished, source=notes.source._replace(call=""), task=notes.task)
        )

    notes = change_notes(project.home, change)
    if rules.git and (notes.source.term_began == lease.start or is_the_humans(tasks.open)):
        folder = checkout_used(project.root, Path(notes.source.folder))
        note_start(project, notes.task, folder, _work_began(project, lease, tasks.current, notes)[1])
    return notes


def _read_tasks(project: Project, now: int) -> Tasks:
    return Tasks() if has_fleet(project) else read_tasks(project, now)


def share(project: Project, keyring: Keyring, lease: Lease, notes: Notes, now: int) -> None:
    if not project.handoff.share:
        withdraw(project)
    elif load_local_term(project.home).term == lease.term:  # The work is on this machine.
        tree = begin_look_at(project, lease, _read_tasks(project, now))()
        publish(project, keyring, Shared(project.agent, now, lease.term, notes, tree))


def _unfinished(notes: Notes, tasks: Tasks, project: Project, keyring: Keyring, lease: Lease | None) -> Notes:
    """Another task's `done` does not end one that was parked meanwhile."""
    task = tasks.by_id(notes.task)
    return (
        notes if task and is_the_humans(task) and not task.is_done else without_finished(notes, project, keyring, lease)
    )


def without_finished(notes: Notes, project: Project, keyring: Keyring, lease: Lease | None) -> Notes:
    """`done` itself may run in a sandbox, or on another machine, so the notes learn of it from the lease."""
    finished, by = last_done(handover_of(project.home, lease), lease) if lease else (0, "")
    return notes.after(finished) if keyring.trusts(by) else notes


def _current(notes: Notes, lease: Lease | None, shared: Sequence[Shared], now: int) -> Notes:
    source = notes.source
    if lease and 0 < source.term_began <= lease.start and not source.until:
        # A holder that died may carry on, in a new term. One that let go or was replaced no longer speaks here.
        until = lease.start if lease.start > source.term_began else 0 if lease.death else lease.released_at
        notes = notes._replace(source=source._replace(until=until or 0))
    notes = noting.caught_up(notes, now)
    for other in shared:
        notes = notes.joined(other.notes)
    return notes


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
