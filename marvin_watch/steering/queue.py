"""`queue` and `hand-over`: the human's own changes to the tasks, and what the queue waits for."""

import time
from typing import NamedTuple

from marvin_watch.base.errors import Refused, UsageError
from marvin_watch.base.secrets import masked
from marvin_watch.base.text import one_line, plain
from marvin_watch.hooks.lease_view import read_lease_view
from marvin_watch.memory.task_store import changing_tasks
from marvin_watch.memory.tasks import MAX_TASK_BYTES, MOST_QUEUED, Task, Tasks, TaskState, Turn
from marvin_watch.memory.terms import load_terms
from marvin_watch.project.locate import Project
from marvin_watch.state import controls
from marvin_watch.steering import stop
from marvin_watch.steering.tell import refuse_agents


class Listed(NamedTuple):
    id: int
    text: str
    state: str
    summary: str | None
    check: str
    runs: tuple[str, ...]


class Queue(NamedTuple):
    tasks: tuple[Listed, ...]
    waits_for: str | None  # A sentence, if any task is queued.
    added: int | None = None


class HandedOver(NamedTuple):
    task: Listed
    message: str  # What happens next.


def listed(task: Task) -> Listed:
    return Listed(task.id, plain(task.text), task.state.value, plain(task.summary) or None, task.check, task.runs)


def all_listed(tasks: Tasks) -> tuple[Listed, ...]:
    return tuple(map(listed, tasks.all))


def add(project: Project, text: str, *, by_holder: bool) -> int:
    refuse_agents("queue", by_holder=by_holder)
    if len(text[: MAX_TASK_BYTES + 1].encode()) > MAX_TASK_BYTES:
        raise UsageError(
            f"A task has at most {MAX_TASK_BYTES:,} bytes, so this one was not queued.",
            "Put the detail in a file, and name the file.",
        )
    if not (kept := masked(plain(text)).strip()):
        raise UsageError("The task is blank.", 'Say what to do: marvin-watch queue "Add a CSV export"')
    now = time.time_ns()
    with changing_tasks(project, now) as change:
        if len(change.tasks.in_state(TaskState.QUEUED)) >= MOST_QUEUED:
            raise UsageError(
                f"The queue holds at most {MOST_QUEUED} tasks, so this one was not queued.",
                "Make room with `marvin-watch queue --drop N`.",
            )
        change.tasks = change.tasks.with_queued(kept, now)
    return change.tasks.last_id


def drop(project: Project, id: int, *, by_holder: bool) -> None:
    """A successor that works on the task is ended with it."""
    refuse_agents("queue", by_holder=by_holder)
    with changing_tasks(project, time.time_ns()) as change:
        if not (task := change.tasks.by_id(id)):
            raise UsageError(f"There is no task {id}.", "`marvin-watch queue` lists them.")
        change.tasks = change.tasks.without(id)
    if task.is_open and task.turn is Turn.ON_RUN:
        stop.end_successors(project)


def hand_over(project: Project, agent: str, *, by_holder: bool) -> Listed:
    """The watcher does the rest: it frees the lease, and launches."""
    refuse_agents("hand-over", by_holder=by_holder)
    now = time.time_ns()
    with changing_tasks(project, now) as change:
        if not (task := change.tasks.next_for_hand_over()):
            raise UsageError(
                "No task is open, parked or queued, so there is nothing to hand over.",
                'Add one with `marvin-watch queue "..."`.',
            )
        _refuse_a_second_agent(project, task, now)
        task = task.handed(now)._replace(planning=False)
        change.tasks = change.tasks.with_current(task, now)
    controls.end_stop(project, agent, now)
    return listed(task)


def _refuse_a_second_agent(project: Project, task: Task, now: int) -> None:
    """Only a session that has our hooks can be told to keep out of its successor's way."""
    view = read_lease_view(project, now)
    if not view or view.is_free(now):
        return
    term = load_terms(project.home).of_lease(view.lease)
    if not view.local.term:
        raise Refused(f"{view.lease.agent} is in charge, on another machine.", "Run this there, or end that agent.")
    if view.lease.starting or (term and term.agent.is_successor):
        raise Refused(f"A successor is at work already, on: {one_line(task.text, 80)}", "`marvin-watch logs` shows it.")
    if term and not term.hooked and term.agent.runner.is_running():
        raise Refused("Your agent is still running, and has no hooks that could stop it.", "End it first.")
