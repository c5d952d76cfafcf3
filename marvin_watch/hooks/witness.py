"""What the watcher sees of a hooked session where no hook fires: a kill, a limit, or a prompt that was answered."""

import re
import time
from contextlib import suppress
from pathlib import Path

from marvin_watch.agents.dialect import dialect_of
from marvin_watch.agents.errors.transcript import death_at_the_end
from marvin_watch.agents.feed import recent_records, written_at
from marvin_watch.base.death import LASTING, Death
from marvin_watch.base.errors import MarvinError
from marvin_watch.base.times import SECOND
from marvin_watch.hooks.lease_view import LeaseView, load_activity, read_lease_view
from marvin_watch.memory.ending import Ending, Facts, ending_of
from marvin_watch.memory.lease import Lease
from marvin_watch.memory.notes import Note
from marvin_watch.memory.terms import Agent, OpenPrompt, Term, load_terms, save_terms
from marvin_watch.memory.writer import Writer
from marvin_watch.policy.evidence import Screen, Wait
from marvin_watch.project.locate import Project

# A process's start is known only this well, and a hook of the user's is over in less.
_SLACK = 2 * SECOND


def follow_holder(project: Project, now: int) -> tuple[int, ...]:
    """Release the holder's term if its process is gone. Returns the processes whose end is worth a look."""
    term = load_terms(project.home).bound
    # A term with a token has `run` or a keeper, which know more of its end.
    if not term or term.closed or term.token or not term.agent.process.is_visible:
        return ()
    if _is_gone(term.agent, project):
        with project.home.lock():
            if view := _view_if_holding(project, term, now):
                ending = ending_of(_facts_of_kill(term.agent, project, view, now))
                _release(project, view, term, ending, now, closed=True)
    return tuple(process.pid for process in (term.agent.process, term.agent.server) if process.is_running())


def living_runner(project: Project) -> tuple[int, ...]:
    """The process of `run`. It ends just after its release, which tells the watcher sooner than a file event does."""
    with suppress(OSError):
        runner = next((term.agent.runner for term in load_terms(project.home) if term.agent.runner.pid), None)
        if runner and runner.is_running():
            return (runner.pid,)
    return ()


def followed_transcript(project: Project) -> Path | None:
    """The holder's transcript, if no hook would tell of its limit."""
    with suppress(MarvinError, OSError):  # An unreadable channel has a verdict of its own.
        term = _silent_at_limit(project)
        if term and _view_if_holding(project, term, time.time_ns()):
            return Path(term.agent.transcript)
    return None


def record_if_ended(project: Project, now: int) -> Death | None:
    """Release the holder's term if its transcript ends in an error that will last. Takes the home's lock."""
    with project.home.lock():
        if not (term := _silent_at_limit(project)) or not (view := _view_if_holding(project, term, now)):
            return None
        death = death_at_the_end(term.agent.cli, term.agent.transcript, now, since=view.touched)
        if not death or death.cause not in LASTING:
            return None
        _release(project, view, term, ending_of(Facts(term.agent.spends, death)), now, closed=False)
        return death


def holders_screen(project: Project, bound: Term | None, lease: Lease | None, now: int) -> Screen | None:
    """None unless a session on this machine holds Marvin."""
    if not bound or not lease or lease.released or bound.id != lease.term or bound.closed or bound.ending:
        return None
    prompt = next((each for each in bound.prompts if _stands(bound.agent, each, project, now)), None)
    return Screen(prompt and Wait(prompt.since, prompt.question))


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


def _is_gone(agent: Agent, project: Project) -> bool:
    if not agent.server.pid:
        return agent.process.has_ended()
    # A server finishes the turn of a terminal that has gone.
    return agent.server.has_ended() or (agent.process.has_ended() and not load_activity(project.home).in_turn)


def _facts_of_kill(agent: Agent, project: Project, view: LeaseView, now: int) -> Facts:
    # Such a CLI fires a hook whenever it is closed, and none came.
    would_have_said = dialect_of(agent.cli).awaits_end and not agent.server.pid
    return Facts(
        agent.spends,
        death_at_the_end(agent.cli, agent.transcript, now, since=view.touched),
        closed=not would_have_said,
        in_turn=load_activity(project.home).in_turn,
    )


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
