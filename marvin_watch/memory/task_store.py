"""Keeping the tasks, and bringing them up to date with the records.

The file is guarded, so a sandbox cannot forge a task. `brief` and `done` may run in one, or on another machine, and
write only the channel. So every reader catches up with the channel first, and those that can then save.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from marvin_watch.base.death import Cause
from marvin_watch.base.errors import MarvinError
from marvin_watch.base.shapes import as_document, rebuilt
from marvin_watch.ferryman.marvin_records import Brief
from marvin_watch.memory.ending import How
from marvin_watch.memory.lease import Lease, current_lease, leading_page
from marvin_watch.memory.pages import Memory, Page, read_memory
from marvin_watch.memory.tasks import (
    FAILED,
    NO_CHECK,
    PASSED,
    Origin,
    Parked,
    Steps,
    Task,
    Tasks,
    TaskState,
    Turn,
    title_of,
)
from marvin_watch.memory.terms import LocalTerm, load_local_term
from marvin_watch.project import home
from marvin_watch.project.home import Home
from marvin_watch.project.locate import Project
from marvin_watch.project.trust import read_membership


class Checked(NamedTuple):
    """What `done` saw. It is open, as `done` may run in a sandbox."""

    result: str
    at: int
    left_uncommitted: bool = False


def note_checked(where: Home, checked: Checked) -> None:
    home.save(where.checked, checked._asdict())


def load_tasks(where: Home) -> Tasks:
    """As they were last saved."""
    try:
        return home.load(where.tasks, lambda document: rebuilt(Tasks, document), remedy="") or Tasks()
    except MarvinError as error:
        return Tasks(fault=f"{error.cause} The tasks in it are set aside, in {where.damaged_tasks}.")
    except PermissionError:  # A sandbox may hide the state folder.
        return Tasks()


def save_tasks(where: Home, tasks: Tasks) -> None:
    """Call with the home's lock held."""
    if tasks.fault and load_tasks(where).fault:
        os.replace(where.tasks, where.damaged_tasks)
    home.save(where.tasks, as_document(tasks._replace(fault="")))


def read_tasks(project: Project, now: int) -> Tasks:
    memory = read_memory(project, read_membership(project).keyring, now)
    lease = current_lease(memory, project.rules, now)
    return tasks_in(project, memory, lease, load_local_term(project.home).of(lease), now)


def tasks_in(
    project: Project, memory: Memory, lease: Lease | None, local: LocalTerm, now: int, stored: Tasks | None = None
) -> Tasks:
    """For a caller that has read the memory. One that holds no lock reads `stored` first, so it is never the newer."""
    tasks = stored or load_tasks(project.home)
    if lease is None:
        return tasks
    tasks = _with_term(tasks, lease, local, now)
    page = leading_page(memory, lease, now, local.began_from)
    if page and page.brief:
        tasks = _with_brief(tasks, page.brief, lease, now)
    checked = _load_checked(project.home)
    if checked and checked.at != tasks.seen.check:
        tasks = tasks._replace(seen=tasks.seen._replace(check=checked.at))
        if tasks.current and checked.at >= tasks.current.began:
            tasks = tasks.with_changed(tasks.current._replace(check=checked.result))
    release = f"{lease.term} {lease.released_at}"
    if lease.released_at is None or release == tasks.seen.release:
        return tasks
    tasks = tasks._replace(seen=tasks.seen._replace(release=release))
    if lease.death:
        return _after_death(tasks, lease, now)
    if tasks.current and lease.agent not in memory.untrusted:
        if lease.ending and lease.ending.how is How.GAVE_UP:
            stuck = tasks.current.to(TaskState.STUCK, now)._replace(summary=lease.ending.text, is_done=False)
            return tasks.with_changed(stuck._replace(left_uncommitted=not checked or checked.left_uncommitted))
        task = _after_release(tasks.current, lease, has_fleet(project), now)
        if checked and local.term and lease.ended(How.DONE):  # Its own page may have opened a stuck task anew.
            task = task._replace(check=checked.result, term=lease.term)
        return tasks.with_changed(task)
    return tasks


def keep_tasks(where: Home, tasks: Tasks) -> None:
    """Call with the home's lock held. It writes only what is new."""
    if tasks != load_tasks(where) or tasks.fault:
        save_tasks(where, tasks)


@contextmanager
def changing_tasks(project: Project, now: int) -> Iterator["Change"]:
    with project.home.lock():
        yield (change := Change(read_tasks(project, now)))
        keep_tasks(project.home, change.tasks)


class Change:
    def __init__(self, tasks: Tasks) -> None:
        self.tasks = tasks


def has_fleet(project: Project) -> bool:
    if project.ferryman_id:
        return True
    with suppress(OSError), os.scandir(project.channel / "tasks") as orders:
        return any(os.path.isdir(order) and not order.name.startswith(".") for order in orders)
    return False


def page_of_task(page: Page | None, tasks: Tasks) -> Page | None:
    """A brief outlasts its task, so what it says of another gives way to what the current one has."""
    if not page or not page.brief or page.brief.updated_at != tasks.seen.brief:
        return page
    steps = tasks.current.steps if tasks.current else Steps()
    brief = page.brief._replace(
        objective=steps.objective,
        deadline=steps.deadline or None,
        in_flight=steps.in_flight,
        waiting_on_human=steps.waiting_on_human,
        next=steps.next,
    )
    return page._replace(verified=brief)


def _load_checked(where: Home) -> Checked | None:
    with suppress(MarvinError, OSError):
        checked = home.load(where.checked, lambda document: rebuilt(Checked, document), remedy="")
        if checked and checked.result in (PASSED, FAILED, NO_CHECK):
            return checked
    return None


def _with_term(tasks: Tasks, lease: Lease, local: LocalTerm, now: int) -> Tasks:
    if lease.term == tasks.seen.term:
        return tasks
    tasks = tasks._replace(seen=tasks.seen._replace(term=lease.term))
    if not (task := tasks.open):
        return tasks
    if not local.term:
        task = task.at_turn(Turn.UNSEEN, now)._replace(todos=0, told=0, attended=False)
    elif lease.starting:
        task = task.at_turn(Turn.ON_RUN, now)._replace(todos=0, told=0, attended=False, restarts=False, error="")
    return tasks.with_changed(task._replace(term=lease.term))


def _with_brief(tasks: Tasks, brief: Brief, lease: Lease, now: int) -> Tasks:
    if brief.updated_at == tasks.seen.brief:
        return tasks
    tasks = tasks._replace(seen=tasks.seen._replace(brief=brief.updated_at))
    sections, task = brief.sections(), tasks.current
    steps, at = Steps(*(sections[name] for name in Steps._fields)), min(brief.updated_at, now)
    is_same_aim = task is not None and steps.objective == task.steps.objective

    if task and task.goes_on_in(lease.term) and (task.is_open or task.term == lease.term or is_same_aim):
        task = task._replace(steps=steps)
        if task.term != lease.term or (task.state is TaskState.FINISHED and task.has_steps):
            task = task.to(TaskState.OPEN, now)._replace(term=lease.term)
        # Its writer is not the agent whose turn we saw.
        if task.turn_at < lease.start and task.turn is not Turn.ON_RUN:
            task = task.at_turn(Turn.UNSEEN, now)._replace(todos=0)
        if task.origin is Origin.UNKNOWN and task.turn is not Turn.ON_RUN:
            task = task._replace(origin=Origin.BRIEF)
        if task.origin is Origin.BRIEF or not task.text:
            task = task._replace(text=_title(steps) or task.text)
        return tasks.with_changed(task)
    if not _title(steps) or (is_same_aim and lease.ended(How.DONE)):  # `done` writes the page once more.
        return tasks
    tasks = tasks.with_opened(_title(steps), Origin.BRIEF, at)
    return tasks.with_changed(tasks.all[-1]._replace(steps=steps))


def _title(steps: Steps) -> str:
    texts = (steps.objective, steps.next, steps.in_flight, steps.waiting_on_human)
    return title_of(next(filter(str.strip, texts), ""))


def _after_death(tasks: Tasks, lease: Lease, now: int) -> Tasks:
    """An agent that dies was at work on something, unless the human has called that off."""
    task = tasks.current
    if task and task.term == lease.term and task.state is TaskState.PARKED:
        return tasks
    if task and task.goes_on_in(lease.term):
        if task.state is TaskState.FINISHED and task.session:  # Its CLI said that the turn had ended, and not how.
            task = task.at_turn(Turn.WORKING, now)
        return tasks.with_changed(task.to(TaskState.OPEN, now)._replace(term=lease.term))
    if lease.death and lease.death.cause is Cause.CAP:
        return tasks
    return tasks.with_opened("", Origin.UNKNOWN, now, began=task.since if task else 0)


def _after_release(task: Task, lease: Lease, in_fleet: bool, now: int) -> Task:
    ending = lease.ending
    assert ending
    if ending.how is How.DONE:
        if task.is_done:
            return task
        return task.to(TaskState.FINISHED, now)._replace(
            is_done=True, summary=ending.text, todos=0, told=0, question=""
        )
    if ending.how is How.UNDONE:
        is_the_humans_own = task.state is TaskState.FINISHED and task.session and not task.runs
        return task if is_the_humans_own else task.undone(now)._replace(term=lease.term)
    if not task.is_open or task.turn is Turn.HANDED or ending.how is How.UNBEGUN:
        return task
    if ending.how is How.STOPPED:
        return task.parked_by(Parked.STOPPED, now)
    if ending.how in (How.LEFT, How.VANISHED):
        return task.left(now)
    # The watcher judges how its run ended, and a question is still to be sent.
    if task.turn in (Turn.ON_RUN, Turn.ASKED):
        return task
    task = task.at_turn(Turn.UNSEEN, now)
    return task if task.has_steps or in_fleet else task.to(TaskState.FINISHED, now)
