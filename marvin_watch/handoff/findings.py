"""What a handoff holds besides the channel's records: gathering it, and keeping it as work happens."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from marvin_watch.agents.events import Event
from marvin_watch.base.errors import MarvinError
from marvin_watch.channel.signatures import Keyring
from marvin_watch.handoff import belonging, noting, sharing
from marvin_watch.handoff.sharing import Shared
from marvin_watch.handoff.worktree import Start, Tree, begin_look, checkout_used
from marvin_watch.memory import messages
from marvin_watch.memory.ending import How
from marvin_watch.memory.handover import RELEASED, Handover, handover_of, last_done
from marvin_watch.memory.lease import Lease, term_name
from marvin_watch.memory.session_notes import Notes, Source, change_notes, load_notes
from marvin_watch.memory.survey import Survey
from marvin_watch.memory.task_store import has_fleet, read_tasks
from marvin_watch.memory.tasks import Task, Tasks
from marvin_watch.memory.terms import load_local_term
from marvin_watch.project.home import NOWHERE
from marvin_watch.project.locate import Project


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
    shared = sharing.read_shared(project, keyring)
    notes = _current(_unfinished(load_notes(project.home), tasks, project, keyring, lease), lease, shared, survey.now)
    notes = belonging.for_current(notes, tasks, project.home, lease.start if lease else 0)
    terms = (handover.term, term_name(handover.previous_agent, handover.previous_began))
    trees = [each for each in shared if rules.git and each.term in terms]
    said = belonging.messages_of(notes.task, tasks, messages.said(project, keyring, lease))
    if rules.session:
        notes = noting.with_told(notes, [each.at for each in said])
    else:
        notes = Notes(belonging.given_objective(tasks.current), source=notes.source)
    return Findings(handover, belonging.with_messages(notes, said), looking(), trees, _undone(project, lease, notes))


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
    notes = belonging.for_current(load_notes(project.home), tasks, project.home, lease.start if lease else 0)
    folder = checkout_used(project.root, Path(notes.source.folder))
    since, began = _work_began(project, lease, tasks.current, notes)
    start = (belonging.saved_start(project.home, notes.task, folder, began) or Start(began)) if began else None
    return begin_look(folder, since if lease else None, [project.channel], start)


def _work_began(project: Project, lease: Lease | None, task: Task | None, notes: Notes) -> tuple[int, int]:
    """Since when commits count, and since when changed files do."""
    if task and belonging.is_the_humans(task) and (notes.objective or (task.text and task.began)):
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
    shared = sharing.read_shared(project, keyring)
    said, tasks = messages.said(project, keyring, lease), Tasks()

    def change(notes: Notes) -> Notes:
        nonlocal tasks
        tasks = _read_tasks(project, now)  # Under the lock, or an older view could bring back older notes.
        belonging.tidy(project.home, tasks, notes.task, keep_notes=rules.session)
        notes = _current(_unfinished(notes, tasks, project, keyring, lease), lease, shared, now)
        own = belonging.messages_of(notes.task, tasks, said)
        notes = noting.with_told(notes, [each.at for each in own])
        if (current := belonging.for_current(notes, tasks, project.home, lease.start)).task != notes.task:
            if rules.session and (left := tasks.by_id(notes.task)) and not left.is_done:
                belonging.shelve(belonging.with_messages(notes, own), project.home)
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
    if rules.git and (notes.source.term_began == lease.start or belonging.is_the_humans(tasks.open)):
        folder = checkout_used(project.root, Path(notes.source.folder))
        belonging.note_start(project, notes.task, folder, _work_began(project, lease, tasks.current, notes)[1])
    return notes


def _read_tasks(project: Project, now: int) -> Tasks:
    return Tasks() if has_fleet(project) else read_tasks(project, now)


def share(project: Project, keyring: Keyring, lease: Lease, notes: Notes, now: int) -> None:
    if not project.handoff.share:
        sharing.withdraw(project)
    elif load_local_term(project.home).term == lease.term:  # The work is on this machine.
        tree = begin_look_at(project, lease, _read_tasks(project, now))()
        sharing.publish(project, keyring, Shared(project.agent, now, lease.term, notes, tree))


def _unfinished(notes: Notes, tasks: Tasks, project: Project, keyring: Keyring, lease: Lease | None) -> Notes:
    """Another task's `done` does not end one that was parked meanwhile."""
    task = tasks.by_id(notes.task)
    return (
        notes
        if task and belonging.is_the_humans(task) and not task.is_done
        else without_finished(notes, project, keyring, lease)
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
    if source.supervised and source.term_began < notes.finished and belonging.is_the_humans(task):
        return notes  # The run of the task before.
    if same_term and (known.session, known.file) == (source.session, source.file):
        return notes._replace(source=known._replace(folder=source.folder or known.folder))
    if (
        not same_term
        and known.session != source.session
        and handover.previous_end == RELEASED
        and not source.supervised
        and not belonging.is_the_humans(task)
    ):
        notes = notes.begun_afresh()
    if not same_term and known.session != source.session:  # Nobody in this session has seen them.
        notes = notes._replace(remarks=tuple(each for each in notes.remarks if each.is_plan))
    return notes._replace(source=source)
