"""What the watcher sees of a hooked session where no hook fires: a kill, a limit, or a prompt that was answered."""

import os
import re
import time
from contextlib import suppress
from pathlib import Path

from marvin_watch import agents
from marvin_watch.agents.dialect import dialect_of
from marvin_watch.agents.events import ASIDES, Kind
from marvin_watch.agents.feed import death_at_the_end, recent_records, written_at
from marvin_watch.base.death import LASTING, Cause, Death
from marvin_watch.base.errors import MarvinError
from marvin_watch.base.times import SECOND
from marvin_watch.hooks.lease_view import LeaseView, read_lease_view
from marvin_watch.hooks.turns import error_in
from marvin_watch.memory.ending import Ending, Facts, ending_of, with_task
from marvin_watch.memory.lease import Lease
from marvin_watch.memory.notes import Note
from marvin_watch.memory.task_store import load_tasks, save_tasks
from marvin_watch.memory.tasks import Tasks, Turn
from marvin_watch.memory.terms import Agent, OpenPrompt, Term, Terms, load_terms, save_terms
from marvin_watch.memory.writer import Writer
from marvin_watch.policy.evidence import Screen, Wait
from marvin_watch.project.locate import Project
from marvin_watch.system.files import entries

# A process's start is known only this well, and a hook of the user's is over in less.
_SLACK = 2 * SECOND
_CARRIES_ON = (Kind.REPLY, Kind.TOOL_CALL)


def follow_holder(project: Project, now: int) -> tuple[int, ...]:
    """Release the holder's term if its process is gone. Returns the processes whose end is worth a look."""
    term = load_terms(project.home).bound
    # A term with a token has `run` or a keeper, which know more of its end.
    if not term or term.closed or term.token or not term.agent.process.is_visible:
        return ()
    if _is_gone(term, project):
        with project.home.lock():
            if view := _view_if_holding(project, term, now):
                ending = ending_of(_facts_of_kill(term, view, now))
                _release(project, view, term, ending, now, closed=True)
    return tuple(process.pid for process in (term.agent.process, term.agent.server) if process.is_running())


def agent_under_run(project: Project) -> tuple[int, ...]:
    """Its process, and that of `run`, which releases between their ends. A file event would tell the watcher later."""
    with suppress(OSError):
        if agent := next((term.agent for term in load_terms(project.home) if term.agent.runner.pid), None):
            return tuple(process.pid for process in (agent.process, agent.runner) if process.is_running())
    return ()


def followed_transcript(project: Project) -> Path | None:
    """The holder's transcript, if no hook would tell of its limit."""
    with suppress(MarvinError, OSError):  # An unreadable channel has a verdict of its own.
        term = _silent_at_limit(project)
        if term and _view_if_holding(project, term, time.time_ns()):
            return Path(term.agent.transcript)
    return None


def record_if_ended(project: Project, now: int) -> Death | None:
    """Release the holder's term if its transcript ends in an error that leaves it standing. Takes the home's lock."""
    with project.home.lock():
        if not (term := _silent_at_limit(project)) or not (view := _view_if_holding(project, term, now)):
            return None
        death = death_at_the_end(term.agent.cli, term.agent.transcript, now, since=view.touched)
        task = view.tasks.current
        if term.agent.attended and task and (error := error_at_the_end(term.agent, max(task.spoke, term.began))):
            death = death or Death(Cause.CRASHED)
            save_tasks(project.home, view.tasks.with_changed(task._replace(error=error)))
        elif not death or death.cause not in LASTING:
            return None
        _release(project, view, term, ending_of(Facts(term.agent.spends, death)), now, closed=False)
        return death


def holders_screen(project: Project, bound: Term | None, lease: Lease | None, now: int) -> Screen | None:
    """None unless a session on this machine holds Marvin."""
    if not bound or not lease or lease.released or bound.id != lease.term or bound.closed or bound.ending:
        return None
    prompt = next((each for each in bound.prompts if _stands(bound.agent, each, project, now)), None)
    calls = [_written_at(file.path) for file in entries(project.home.calls)]
    return Screen(
        prompt and Wait(prompt.since, prompt.question),
        lives=not bound.agent.is_successor and (bound.agent.process.is_running() or bound.agent.server.is_running()),
        call_since=min(max(calls, default=0), now),
        stirred=min(max(_written_at(bound.agent.transcript), _written_at(str(project.home.calls))), now),
    )


def human_is_here(project: Project, terms: Terms) -> bool:
    """A session of theirs lives in this tree. One that stood there when a successor was launched has given way."""
    from marvin_watch.system.process_tree import agents_in  # Only when a task is queued.

    latest = terms[0] if terms else None
    if latest and not latest.launch and latest.hooked and not latest.closed and latest.agent.process.is_running():
        return True
    since = latest.launch.at / SECOND if latest and latest.launch else 0
    return any(
        dialect_of(cli).is_terminal(process.argv) and dialect_of(cli).is_interactive(process.argv, {}, piped=False)
        for cli, process in agents_in(project.root, agents.BUILT_IN, since)
    )


def with_transcript(tasks: Tasks, term: Term | None) -> Tasks:
    """With what only the transcript shows of a turn under way: plan mode, or that the human has interrupted it."""
    task = tasks.open
    if not term or not task or task.term != term.id or task.turn is not Turn.WORKING or not term.agent.transcript:
        return tasks
    dialect = dialect_of(term.agent.cli)
    cli = agents.find(term.agent.cli) if term.agent.cli else None
    interrupted = 0
    for row in recent_records(term.agent.transcript):
        planning, at = dialect.is_planning(row), written_at(row) or 0
        if planning is not None:
            task = task._replace(planning=planning)
        if dialect.is_dismissal(row):
            interrupted = at
        elif interrupted and cli and any(event.kind in _CARRIES_ON for event in cli.transcript_events(row)):
            interrupted = 0
    if interrupted > max(task.turn_at, task.spoke):
        task = task.at_turn(Turn.INTERRUPTED, interrupted)
    return tasks.with_changed(task)


def error_at_the_end(agent: Agent, since: int) -> str:
    """The words of an error that the CLI does not try to get over, if its transcript ends in one."""
    cli = agents.named(agent.cli)
    for row in reversed(recent_records(agent.transcript)):
        for event in cli.transcript_events(row):
            if event.kind not in ASIDES:
                is_final = event.error and not event.error.will_retry and (written_at(row) or 0) >= since
                return error_in(event.text or "It named no error.") if is_final else ""
    return ""


def _written_at(path: str) -> int:
    with suppress(OSError, ValueError):
        return os.stat(path).st_mtime_ns
    return 0


def beat_for_holder(project: Project, note: Note, now: int) -> None:
    with project.home.lock():
        view = read_lease_view(project, now)
        if view and view.holding(load_terms(project.home)):
            Writer(project, view.lease.agent, view.local.token, now).beat_for(note)


def _view_if_holding(project: Project, term: Term, now: int) -> LeaseView | None:
    view = read_lease_view(project, now)
    return view if view and view.holding(load_terms(project.home)) == term else None


def _release(project: Project, view: LeaseView, term: Term, ending: Ending, now: int, *, closed: bool) -> None:
    """Call with the home's lock held."""
    Writer(project, term.signer, view.local.token, now).release(ending)
    ended = term._replace(ending=ending, closed=closed)
    save_terms(project.home, load_terms(project.home).with_changed(term, ended))


def _is_gone(term: Term, project: Project) -> bool:
    agent = term.agent
    if not agent.server.pid:
        return agent.process.has_ended()
    # A server finishes the turn of a terminal that has gone.
    in_turn = with_task(Facts(), load_tasks(project.home).current, term.id).in_turn
    return agent.server.has_ended() or (agent.process.has_ended() and not in_turn)


def _facts_of_kill(term: Term, view: LeaseView, now: int) -> Facts:
    agent = term.agent
    # Any other CLI fires a hook whenever it is closed, and none came.
    may_be_closed = not dialect_of(agent.cli).awaits_end or bool(agent.server.pid)
    death = death_at_the_end(agent.cli, agent.transcript, now, since=view.touched)
    facts = Facts(agent.spends, death, closed=may_be_closed, maybe_killed=may_be_closed, attended=agent.attended)
    return with_task(facts, with_transcript(view.tasks, term).current, term.id)


def _silent_at_limit(project: Project) -> Term | None:
    term = load_terms(project.home).bound
    if not term or term.closed or term.agent.is_successor or not term.agent.transcript:
        return None
    return term if dialect_of(term.agent.cli).silent_at_limit else None


def _stands(agent: Agent, prompt: OpenPrompt, project: Project, now: int) -> bool:
    from marvin_watch.system.process_tree import booted_at  # Only while a prompt is open.

    if agent.process.is_visible:
        lives = not (agent.process.has_ended() or agent.server.has_ended() or _was_allowed(agent, prompt, now))
    else:  # We cannot look, so it is believed for as long as any excuse.
        lives = booted_at() * SECOND < prompt.since and now < prompt.since + project.rules.stale_after
    return lives and not _was_dismissed(agent, prompt)


def _was_dismissed(agent: Agent, prompt: OpenPrompt) -> bool:
    dismissals = filter(dialect_of(agent.cli).is_dismissal, recent_records(agent.transcript))
    return any((written_at(record) or 0) >= prompt.since for record in dismissals)


def _was_allowed(agent: Agent, prompt: OpenPrompt, now: int) -> bool:
    """Its command is running. A shell quotes it anew, or gives its place to the last part of it."""
    from marvin_watch.system.process_tree import commands_started

    parent = agent.server.pid or agent.process.pid
    started = commands_started(parent, after=(prompt.since - _SLACK) / SECOND, before=(now - _SLACK) / SECOND)
    return any(_words(prompt.command) & _words(command) for command in started)


def _words(command: str) -> set[str]:
    return set(re.findall(r"\w{2,}", command))
