"""`queue` and `hand-over`: the human's own changes to the tasks."""

import time

from marvin_watch.base.errors import Refused, UsageError
from marvin_watch.base.text import one_line
from marvin_watch.hooks.lease_view import read_lease_view
from marvin_watch.memory.task_store import changing_tasks
from marvin_watch.memory.tasks import MAX_TASK_BYTES, MOST_QUEUED, Task, TaskState, Turn
from marvin_watch.memory.terms import load_terms
from marvin_watch.project.locate import Project
from marvin_watch.state import controls
from marvin_watch.steering import stop
from marvin_watch.steering.tell import fit_to_keep


def add(project: Project, text: str) -> int:
    kept = fit_to_keep(text, "task", MAX_TASK_BYTES, 'queue "Add a CSV export"')
    now = time.time_ns()
    with changing_tasks(project, now) as change:
        if len(change.tasks.in_state(TaskState.QUEUED)) >= MOST_QUEUED:
            raise UsageError(
                f"The queue holds at most {MOST_QUEUED} tasks, so this one was not queued.",
                "Make room with `marvin-watch queue --drop N`.",
            )
        change.tasks = change.tasks.with_queued(kept, now)
    return change.tasks.last_id


def drop(project: Project, id: int) -> None:
    """A successor that works on the task is ended with it."""
    with changing_tasks(project, time.time_ns()) as change:
        if not (task := change.tasks.by_id(id)):
            raise UsageError(f"There is no task {id}.", "`marvin-watch queue` lists them.")
        change.tasks = change.tasks.without(id)
    if task.is_open and task.turn is Turn.ON_RUN:
        stop.end_successors(project)


def hand_over(project: Project, agent: str) -> Task:
    """The watcher does the rest: it frees the lease, and launches."""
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
    return task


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
