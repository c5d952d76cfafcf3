"""Whether the holder's session waits at a prompt. No hook fires when it dies there, and few when it is answered."""

import re
from contextlib import suppress

import psutil

from marvin_watch.agents.errors.transcript import written_at
from marvin_watch.agents.records import record_in
from marvin_watch.base.times import SECOND
from marvin_watch.hooks.payloads import dialect_of
from marvin_watch.hooks.processes import is_running
from marvin_watch.hooks.sessions import Prompt, Session, load_sessions
from marvin_watch.hooks.transcripts import holders_view, last_lines
from marvin_watch.memory.lease import Lease
from marvin_watch.memory.writer import Writer
from marvin_watch.policy.evidence import Screen, Wait
from marvin_watch.project.locate import Project
from marvin_watch.system.ancestry import process_space

# A process's start is known only this well, and a hook of the user's is over in less.
_SLACK = 2 * SECOND


def holders_screen(project: Project, lease: Lease | None, now: int) -> Screen | None:
    """None unless a session on this machine holds Marvin."""
    run = next(iter(load_sessions(project.home)), None)
    if not run or not lease or lease.released or run.term != lease.term or run.ended or run.stopped:
        return None
    standing = (prompt for prompt in run.prompts if _lives(run, prompt, project, now))
    prompt = next((each for each in standing if not _was_dismissed(run, each) and not _runs(run, each, now)), None)
    return Screen(prompt and Wait(prompt.since, prompt.question))


def beat_for_holder(project: Project, note: str, now: int) -> None:
    with project.home.lock():
        if view := holders_view(project, now):
            Writer(project, view.lease.agent, view.local.token, now).beat(note)


def _lives(run: Session, prompt: Prompt, project: Project, now: int) -> bool:
    if run.space != process_space():  # We cannot look, so it is believed for as long as any excuse.
        return psutil.boot_time() * SECOND < prompt.since and now < prompt.since + project.rules.stale_after
    with suppress(psutil.Error):  # An id can be used again.
        return all(
            is_running(pid) and psutil.Process(pid).create_time() * SECOND < prompt.since + _SLACK
            for pid in filter(None, (run.pid, run.server))
        )
    return False


def _was_dismissed(run: Session, prompt: Prompt) -> bool:
    records = filter(None, map(record_in, last_lines(run.transcript)))
    dismissals = filter(dialect_of(run.vendor).is_dismissal, records)
    return any((written_at(record) or 0) >= prompt.since for record in dismissals)


def _runs(run: Session, prompt: Prompt, now: int) -> bool:
    """The command was allowed, and has not ended yet."""
    if not prompt.command or run.space != process_space():
        return False
    children: list[psutil.Process] = []
    with suppress(psutil.Error):
        children = psutil.Process(run.server or run.pid).children()
    for child in children:
        with suppress(psutil.Error):
            is_new = prompt.since - _SLACK < child.create_time() * SECOND < now - _SLACK
            if is_new and _words(prompt.command) & _words(" ".join(child.cmdline())):
                return True
    return False


def _words(command: str) -> set[str]:
    """A shell quotes a command anew, or gives its place to the last part of it."""
    return set(re.findall(r"\w{2,}", command))
