"""`tell`: what may be said, and what has become of it."""

import time
from datetime import UTC, datetime
from typing import NamedTuple

from marvin_watch.base.errors import UsageError
from marvin_watch.base.secrets import MASK, masked
from marvin_watch.base.text import plain
from marvin_watch.base.times import SECOND
from marvin_watch.ferryman.signatures import Keyring
from marvin_watch.hooks.lease_view import holder_of, read_lease_view
from marvin_watch.hooks.witness import with_transcript
from marvin_watch.memory import messages
from marvin_watch.memory.messages import MAX_MESSAGE_BYTES
from marvin_watch.memory.task_store import has_fleet, keep_tasks, load_tasks
from marvin_watch.memory.tasks import Task, TaskState
from marvin_watch.memory.terms import load_terms
from marvin_watch.project.locate import Project
from marvin_watch.project.trust import read_membership
from marvin_watch.state.lock import is_watched

_SECONDS_BETWEEN_LOOKS = 0.1


class Told(NamedTuple):
    delivered: bool
    holder: str | None
    message: str  # What has become of it, for a person.


class Said(NamedTuple):
    at: datetime
    agent: str
    text: str
    delivered: bool


def tell(project: Project, agent: str, text: str, wait: int) -> Told:
    kept = fit_to_keep(text, "message", MAX_MESSAGE_BYTES, 'tell "Leave the schema alone"')
    keyring, give_up = read_membership(project).keyring, time.monotonic() + wait / SECOND
    with project.home.lock():
        message = messages.say(project, agent, keyring, kept, time.time_ns())
        task = _told_task(project, keyring, message.at)
    unheard = _why_unheard(project, task)
    holder = holder_of(project, time.time_ns())
    while True:
        delivered = message.id in messages.heard(project, keyring)
        if delivered or unheard or not holder or time.monotonic() >= give_up:
            break
        time.sleep(_SECONDS_BETWEEN_LOOKS)
    if delivered:
        words = "Delivered to the agent in charge, and kept for every successor."
    elif unheard:
        words = f"Not delivered yet: {unheard}"
    elif holder:
        words = (
            "Not delivered yet: the agent in charge gets it at its next tool call or, without hooks, its next `beat` "
            "or `brief`. It is kept for every successor."
        )
    else:
        words = "Not delivered yet: no agent is in charge. The next one gets it when it starts."
    if kept.count(MASK) > text.count(MASK):
        words += " What looked like a key was masked."
    return Told(delivered, holder, words)


def _told_task(project: Project, keyring: Keyring, now: int) -> Task | None:
    """Call with the home's lock held."""
    view = read_lease_view(project, now)
    holder = view.holding(load_terms(project.home)) if view else None
    tasks = with_transcript(view.tasks if view else load_tasks(project.home), holder)
    lives = holder is not None and holder.agent.process.is_running()
    tasks = messages.with_messages(tasks, project, keyring, view.lease if view else None, now, session_lives=lives)
    keep_tasks(project.home, tasks)
    return tasks.current


def _why_unheard(project: Project, task: Task | None) -> str:
    """Empty if an agent at work will hear it."""
    if not task or has_fleet(project):
        return ""
    if task.state is TaskState.PARKED:
        return f"task {task.id} is parked. `marvin-watch hand-over` starts a successor with your message."
    if holder_of(project, time.time_ns()) and not (task.attended and task.is_at_rest):
        return ""
    if not is_watched(project.home):
        return f"no agent is at work. It is kept with task {task.id}, but no watcher runs that could start one."
    return f"no agent is at work, so the watcher hands task {task.id} to a successor, with your message."


def said(project: Project) -> list[Said]:
    keyring, lease_view = read_membership(project).keyring, read_lease_view(project, time.time_ns())
    heard = messages.heard(project, keyring)
    return [
        Said(datetime.fromtimestamp(each.at / SECOND, UTC), each.agent, plain(each.text), each.id in heard)
        for each in messages.said(project, keyring, lease_view.lease if lease_view else None)
    ]


def fit_to_keep(text: str, noun: str, most_bytes: int, example: str) -> str:
    """The human's words go into prompts and logs, and a message also into the shared folder."""
    kept = text if len(text) > most_bytes else masked(plain(text)).strip()
    if len(kept[: most_bytes + 1].encode()) > most_bytes:
        raise UsageError(
            f"A {noun} has at most {most_bytes:,} bytes, so this one was not taken.",
            "Put the detail in a file, and name the file.",
        )
    if not kept:
        raise UsageError(f"The {noun} is blank.", f"Try: marvin-watch {example}")
    return kept
