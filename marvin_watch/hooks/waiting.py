"""Whether the holder's session waits at a prompt. No hook fires when it dies there, and few when it is answered."""

import re

from marvin_watch.agents.errors.transcript import written_at
from marvin_watch.agents.records import record_in
from marvin_watch.hooks import processes
from marvin_watch.hooks.payloads import dialect_of
from marvin_watch.hooks.sessions import Prompt, Session, load_sessions
from marvin_watch.hooks.transcripts import holders_view, last_lines
from marvin_watch.memory.lease import Lease
from marvin_watch.memory.notes import Note
from marvin_watch.memory.writer import Writer
from marvin_watch.policy.evidence import Screen, Wait
from marvin_watch.project.locate import Project
from marvin_watch.system.ancestry import process_space


def holders_screen(project: Project, lease: Lease | None, now: int) -> Screen | None:
    """None unless a session on this machine holds Marvin."""
    run = next(iter(load_sessions(project.home)), None)
    if not run or not lease or lease.released or run.term != lease.term or run.ended or run.stopped:
        return None
    prompt = next((each for each in run.prompts if _stands(run, each, project, now)), None)
    return Screen(prompt and Wait(prompt.since, prompt.question))


def beat_for_holder(project: Project, note: Note, now: int) -> None:
    with project.home.lock():
        if view := holders_view(project, now):
            Writer(project, view.lease.agent, view.local.token, now).beat_for(note)


def _stands(run: Session, prompt: Prompt, project: Project, now: int) -> bool:
    if run.space != process_space():  # We cannot look, so it is believed for as long as any excuse.
        lives = processes.booted_at() < prompt.since and now < prompt.since + project.rules.stale_after
    else:
        lives = all(processes.has_run_since(pid, prompt.since) for pid in filter(None, (run.pid, run.server)))
        lives = lives and not _was_allowed(run, prompt, now)
    return lives and not _was_dismissed(run, prompt)


def _was_dismissed(run: Session, prompt: Prompt) -> bool:
    records = filter(None, map(record_in, last_lines(run.transcript)))
    dismissals = filter(dialect_of(run.vendor).is_dismissal, records)
    return any((written_at(record) or 0) >= prompt.since for record in dismissals)


def _was_allowed(run: Session, prompt: Prompt, now: int) -> bool:
    """Its command is running. A shell quotes it anew, or gives its place to the last part of it."""
    started = processes.commands_started(run.server or run.pid, prompt.since, now)
    return bool(prompt.command) and any(_words(prompt.command) & _words(command) for command in started)


def _words(command: str) -> set[str]:
    return set(re.findall(r"\w{2,}", command))
