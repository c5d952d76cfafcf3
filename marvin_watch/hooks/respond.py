"""One call of the hook: look, decide, write, answer."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path, PureWindowsPath
from typing import Any

from marvin_watch import agents
from marvin_watch.agents.dialect import TOOL_EVENTS, HookDialect, HookEvent, Payload, Reply, dialect_of
from marvin_watch.base.errors import MarvinError, Refused, describe
from marvin_watch.base.text import plain
from marvin_watch.hooks.binding import HookInput, Processes, needs_processes
from marvin_watch.hooks.fast import note_call, percent_used
from marvin_watch.hooks.lease_view import SessionRole, load_activity, read_lease_view, save_activity
from marvin_watch.hooks.rules import Beat, HookDecision, Release, Renew, Retake, decide
from marvin_watch.memory.own_records import messages_changed
from marvin_watch.memory.task_store import has_fleet, load_tasks, save_tasks
from marvin_watch.memory.tasks import TaskState, open_among
from marvin_watch.memory.terms import Term, is_supervised, load_terms, own_token, save_terms
from marvin_watch.project.locate import PROJECT_VARIABLE, Project, find_root, home_at, open_project, starting_folder
from marvin_watch.project.trust import read_membership
from marvin_watch.project.worktrees import beginning_of, counterpart, note_beginning
from marvin_watch.system.files import entries, remove_file
from marvin_watch.system.process import ProcessInfo, ProcessRef, ancestors

_BETWEEN_CALLS = (HookEvent.START, HookEvent.STOP, HookEvent.INTERRUPT, HookEvent.FAILURE, HookEvent.END)
_SHELLS = {"sh", "bash", "dash", "ash", "zsh", "ksh", "fish", "cmd", "powershell", "pwsh"}


def respond(
    payload: Payload, folder: str | None = None, on_return: Callable[[Project], None] = lambda project: None
) -> dict[str, Any] | None:
    """What to print, if anything. `on_return` is called when the human is back at work after a `stop`."""
    try:
        if not (project := project_of(payload, folder)):
            return None
        project.home.keep_copies()  # Of what a command has written from inside a sandbox.
        if _begins(payload):
            tree = counterpart(project.root, Path(payload.cwd or ".").resolve())
            note_beginning(project.home, payload.session, tree or project.root)
        if payload.moment is HookEvent.LISTEN:
            from marvin_watch.hooks.news import deliver_to_run

            return _answer(payload, Reply(deliver_to_run(project, own_token())), project, time.time_ns())
        hook_input = look(payload, project, time.time_ns())
        _note_call(hook_input, project)
        if is_idle(hook_input, project):
            return None
        decision = decide(hook_input)
        # Most calls change nothing, and need not wait for the lock.
        if decision._replace(reply=Reply()) != HookDecision(hook_input.terms, hook_input.activity):
            with project.home.lock():
                hook_input = look(payload, project, time.time_ns())
                decision = _decide_and_act(hook_input, project)
        if payload.typed is not None and decision.tasks and decision.tasks.seen.stop and _is_return(hook_input):
            on_return(project)
        is_news = payload.events or payload.moment not in TOOL_EVENTS or decision.terms != hook_input.terms
        if is_news and not payload.subagent and decision.terms.bound_to(payload.session):
            _take_notes(payload, project, hook_input.now)
        return _answer(payload, _with_messages(hook_input, decision, project), project, time.time_ns())
    except (MarvinError, OSError) as error:
        if said := _trouble(payload, plain(describe(error))):
            return said
        raise


def _is_return(hook_input: HookInput) -> bool:
    """The prompt is a new interactive session's, or it takes up the task that `stop` parked."""
    task = hook_input.tasks.current
    return hook_input.processes.interactive or bool(task and task.attended and task.state is TaskState.PARKED)


def _note_call(hook_input: HookInput, project: Project) -> None:
    """As the quick way out does. A call that was refused never ends, so the end of a turn closes all."""
    payload = hook_input.payload
    if not hook_input.terms.bound_to(payload.session):
        return
    if payload.moment in TOOL_EVENTS and payload.call:
        note_call(str(project.home.calls), payload.call, opens=payload.moment is HookEvent.BEFORE_TOOL)
    elif payload.moment in _BETWEEN_CALLS and not payload.subagent:
        for file in entries(project.home.calls):
            remove_file(Path(file))


def _decide_and_act(hook_input: HookInput, project: Project) -> HookDecision:
    """Call with the home's lock held."""
    decision = decide(hook_input)
    if isinstance(decision.write, Renew):
        hook_input = _renewed(hook_input, decision.terms.bound, project)
        decision = decide(hook_input)
    try:
        _carry_out(decision, hook_input, project)
    except Refused as refusal:  # The fleet's records, which a hook does not read, show a live holder.
        if not isinstance(decision.write, Retake):
            raise
        if not (project.arbiter or decision.write.by_prompt) or hook_input.payload.auto_resume:
            return decision._replace(reply=Reply(refuse=f"marvin-watch: {refusal}"))
        # The arbiter's outage must not lock the human out.
        decision = decide(hook_input._replace(barred=str(refusal)))
        _carry_out(decision, hook_input, project)
    return decision


def is_idle(hook_input: HookInput, project: Project) -> bool:
    """A tool call for which the hook neither writes nor says anything. A pass stands for this answer."""
    if hook_input.payload.moment not in TOOL_EVENTS or hook_input.payload.events:
        return False
    decision = decide(hook_input)
    changes_nothing = decision == HookDecision(hook_input.terms, hook_input.activity)
    return changes_nothing and not _listener(hook_input, decision, project)


def _listener(hook_input: HookInput, decision: HookDecision, project: Project) -> Term | None:
    """The holder hears the human after a tool call, and before it ends its turn."""
    payload = hook_input.payload
    ends_turn = payload.moment is HookEvent.STOP and not payload.second_pass
    if not (ends_turn or payload.moment is HookEvent.AFTER_TOOL) or payload.subagent or decision.reply.handoff:
        return None
    term = decision.terms.bound_to(payload.session)
    return term if term and messages_changed(project) not in (0, decision.activity.messages_read) else None


def _with_messages(hook_input: HookInput, decision: HookDecision, project: Project) -> Reply:
    reply, ends_turn = decision.reply, hook_input.payload.moment is HookEvent.STOP
    if not (term := _listener(hook_input, decision, project)):
        return reply
    from marvin_watch.hooks.news import deliver

    words = "\n\n".join(filter(None, (deliver(project, term.id), reply.refuse if ends_turn else reply.tell)))
    return reply._replace(refuse=words) if ends_turn else reply._replace(tell=words)


def project_of(payload: Payload, folder: str | None = None) -> Project | None:
    return open_project(root) if (root := _root(payload, folder)) else None


def _root(payload: Payload, folder: str | None) -> Path | None:
    if folder or os.environ.get(PROJECT_VARIABLE):
        return find_root(starting_folder(folder))
    # An agent's working folder can wander out of the project that it started in.
    roots = []
    began_in = os.environ.get(dialect_of(payload.vendor).project_variable or "")
    for start in dict.fromkeys((payload.cwd or ".", began_in or ".")):
        with suppress(OSError, ValueError):
            if root := find_root(Path(start).resolve()):
                where = home_at(root)
                if load_terms(where).of_session(payload.session):
                    return root
                if not _begins(payload) and (began := beginning_of(where, payload.session)):
                    return began
                roots.append(root)
    return roots[0] if roots else None


def _begins(payload: Payload) -> bool:
    return payload.moment is HookEvent.START and payload.why != "compact" and not payload.subagent


def look(payload: Payload, project: Project, now: int) -> HookInput:
    """It writes nothing and asks no clock, so a call that is yet to come can be rehearsed."""
    terms = load_terms(project.home)
    lease_view, death = read_lease_view(project, now), None
    if payload.moment in (HookEvent.FAILURE, HookEvent.END) and lease_view and terms.bound_to(payload.session):
        from marvin_watch.agents.feed import death_of  # Its wordings are slow to load.

        death = death_of(payload, now, lease_view.touched)
    hook_input = HookInput(
        payload,
        now,
        project.rules,
        project.agent,
        token=own_token() or "",
        supervised=is_supervised(),
        lease_view=lease_view,
        terms=terms,
        activity=load_activity(project.home),
        processes=Processes(),
        death=death,
        tasks=lease_view.tasks if lease_view else load_tasks(project.home),
    )
    if not payload.subagent and (bound := terms.bound_to(payload.session)):
        hook_input = _with_its_record(hook_input, bound, project)
    term = terms.of_session(payload.session)
    if term and lease_view and lease_view.role_of(term, terms) is SessionRole.REPLACED:
        from marvin_watch.hooks.news import meanwhile

        hook_input = hook_input._replace(meanwhile=meanwhile(hook_input, lease_view, term, project.home))
    if needs_processes(hook_input):
        return hook_input._replace(processes=_look_at_processes(payload, terms.bound), has_fleet=has_fleet(project))
    return hook_input


def _with_its_record(hook_input: HookInput, term: Term, project: Project) -> HookInput:
    """What no payload says of the bound session."""
    payload = hook_input.payload
    if payload.moment is HookEvent.AFTER_TOOL:
        return hook_input._replace(percent_used=percent_used(payload.transcript, payload.gauges, hook_input.now))
    if payload.moment is HookEvent.END:
        from marvin_watch.hooks.witness import with_transcript

        return hook_input._replace(tasks=with_transcript(hook_input.tasks, term))
    if payload.moment is not HookEvent.STOP or not term.agent.attended:
        return hook_input
    from marvin_watch.memory.session_notes import load_notes

    notes = load_notes(project.home)
    todos = notes.todos if term.has(notes.todos_by) else ()
    return hook_input._replace(open_todos=open_among(todo.status for todo in todos), last_reply=notes.reply)


def _look_at_processes(payload: Payload, bound: Term | None) -> Processes:
    """Which process the hook speaks for."""
    lives = not bound or not bound.agent.process.pid or bound.agent.process.is_found()
    found = Processes(bound_lives=lives)
    agent = next((process for process in ancestors() if not _runs_the_hook(process)), None)
    dialect = dialect_of(payload.vendor)
    if agent and payload.vendor:
        found = found._replace(
            interactive=dialect.is_interactive(agent.argv, os.environ, piped=_is_piped(agent)),
            restarts=dialect.restarts(os.environ),
            planning=dialect.begins_planning(agent.argv),
        )
    if agent and dialect.is_server(agent.argv):
        found = found._replace(server=agent.ref())
        agent = _only_terminal(payload)
    if not agent:
        return found._replace(server=ProcessRef(), account=_account(payload, None))
    found = found._replace(above=tuple(parent.pid for parent in ancestors(agent)))
    names = {agent.name, *(PureWindowsPath(word).stem.lower() for word in agent.argv[:4])}
    if payload.vendor and payload.vendor in names:
        return found._replace(agent=agent.ref(), account=_account(payload, agent))
    # A script between the CLI and the hook ends at once, and must not pass for the holder dying.
    return found._replace(agent=agent.ref()._replace(space=""), account=_account(payload, None))


def _is_piped(process: ProcessInfo) -> bool:
    with suppress(OSError):
        return not os.readlink(f"/proc/{process.pid}/fd/0").startswith(("/dev/pts/", "/dev/tty"))
    return False  # Only Linux says.


def _runs_the_hook(process: ProcessInfo) -> bool:
    return process.name in _SHELLS or "hook" in process.argv[-5:]  # hook --cli NAME --from PLACE


def _only_terminal(payload: Payload) -> ProcessInfo | None:
    """A server's hooks do not say which of its terminals they are for."""
    from marvin_watch.system.process_tree import running_in

    here = running_in(Path(payload.cwd).resolve(), payload.vendor)
    terminals = [process for process in here if dialect_of(payload.vendor).is_terminal(process.argv)]
    return terminals[0] if len(terminals) == 1 else None


def _account(payload: Payload, agent: ProcessInfo | None) -> str:
    """From the CLI's own environment if we may read it, for a CLI may keep its token from its hooks."""
    from marvin_watch.agents.accounts import account_of
    from marvin_watch.system.process_tree import environment_of

    cli = agents.find(payload.vendor) if payload.vendor else None
    if not cli:
        return ""
    if not agent:
        return str(account_of(cli, os.environ, []))
    return str(account_of(cli, environment_of(agent.pid) or os.environ, agent.argv))


def _renewed(hook_input: HookInput, term: Term | None, project: Project) -> HookInput:
    from marvin_watch.memory.writer import Writer

    assert term
    try:
        Writer(project, term.signer, term.token or None, hook_input.now).renew()
    except Refused as refusal:
        return hook_input._replace(barred=str(refusal))
    return hook_input._replace(lease_view=read_lease_view(project, hook_input.now))


def _carry_out(decision: HookDecision, hook_input: HookInput, project: Project) -> None:
    terms, tasks = decision.terms, decision.tasks
    if tasks and not isinstance(decision.write, Retake):  # First: a release is judged by where the task stood.
        save_tasks(project.home, tasks)
    if decision.write is not None:
        from marvin_watch.memory.writer import Writer  # Once a minute, not at every tool call.

        term = terms.bound
        assert term
        writer = Writer(project, term.signer, term.token or None, hook_input.now)
        match decision.write:
            case Beat(busy_for):
                writer.beat(busy_for)
            case Release(ending):
                writer.release(ending)
            case Retake(by_prompt):
                view = hook_input.lease_view
                writer.take(force=by_prompt and bool(view and view.holding(hook_input.terms)))
                save_tasks(project.home, (tasks or hook_input.tasks).taken_for(writer.term))
                terms = terms.with_changed(term, term._replace(id=writer.term, began=writer.began))
    if terms != hook_input.terms:
        save_terms(project.home, terms)
    if decision.activity != hook_input.activity:
        save_activity(project.home, decision.activity)


def _answer(payload: Payload, reply: Reply, project: Project, now: int) -> dict[str, Any] | None:
    dialect = dialect_of(payload.vendor)
    if reply.handoff:
        reply = reply._replace(tell=_with_handoff(reply.tell, dialect, project, now))
    said = dialect.render(payload, reply)
    if reply.notice:
        said = {"systemMessage": reply.notice} | (said or {})
    if project.config_warning and (doubt := _trouble(payload, plain(project.config_warning))):
        said = doubt | (said or {})
    return said


def _trouble(payload: Payload, message: str) -> dict[str, Any] | None:
    """For the person, once a session: hooks that fail without a word would look like hooks that work."""
    return {"systemMessage": f"marvin-watch: {message}"} if payload.moment is HookEvent.START else None


def _with_handoff(lead: str, dialect: HookDialect, project: Project, now: int) -> str:
    # Only here does a hook read the fleet.
    from marvin_watch.handoff.fit import DEFAULT_CHARS
    from marvin_watch.handoff.markdown import handoff
    from marvin_watch.memory.survey import survey_once

    survey, chars = survey_once(project, now), DEFAULT_CHARS
    while True:
        text = f"{lead}\n\n{handoff(survey, chars, for_holder=True)}"
        fullness = dialect.fullness(text)
        if fullness <= 1:
            return text
        chars = int(min(chars, len(text)) / fullness) - len(lead)


def _take_notes(payload: Payload, project: Project, now: int) -> None:
    """Call once the hook's decision is carried out. A failure must not cost the agent its answer."""
    # Not for an ordinary tool call.
    from marvin_watch.handoff.keeping import keep_notes, share
    from marvin_watch.memory.session_notes import Source

    with suppress(MarvinError, OSError):
        terms, lease_view = load_terms(project.home), read_lease_view(project, now)
        term = terms.bound
        if not term or not lease_view or term.agent.session != payload.session:
            return
        lease, keyring = lease_view.lease, read_membership(project).keyring
        if lease_view.role_of(term, terms) in (SessionRole.HOLDING, SessionRole.STOPPED):
            agent = term.agent
            transcript = payload.transcript or agent.transcript
            source = Source(lease.start, agent.cli, agent.session, transcript, False, payload.cwd, agent.is_successor)
            notes = keep_notes(project, keyring, lease, now, source, payload.events)
        else:  # Only to close them.
            notes = keep_notes(project, keyring, lease, now)
        share(project, keyring, lease, notes, now)
