"""One call of the hook: look, decide, write, answer."""

import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from marvin_watch.agents.dialect import TOOL_EVENTS, HookEvent, Payload, Reply
from marvin_watch.base.errors import MarvinError, Refused, describe
from marvin_watch.base.text import plain
from marvin_watch.hooks.activity import load_activity, save_activity
from marvin_watch.hooks.answers import answer, trouble
from marvin_watch.hooks.binding import needs_processes
from marvin_watch.hooks.decide import decide
from marvin_watch.hooks.decision import Beat, HookDecision, HookInput, Release, Renew, Retake
from marvin_watch.hooks.lease_view import SessionRole, read_lease_view
from marvin_watch.hooks.payloads import dialect_of
from marvin_watch.hooks.processes import Processes, look_at_processes
from marvin_watch.hooks.running_low import percent_used
from marvin_watch.hooks.sessions import Session, load_sessions, run_of, save_sessions
from marvin_watch.memory.own_records import messages_changed
from marvin_watch.memory.terms import is_supervised, own_token
from marvin_watch.project.home import HOME, Home
from marvin_watch.project.locate import PROJECT_VARIABLE, Project, find_root, open_project, starting_folder


def respond(payload: Payload, folder: str | None = None) -> dict[str, Any] | None:
    """What to print, if anything."""
    try:
        if not (project := project_of(payload, folder)):
            return None
        if payload.moment is HookEvent.LISTEN:
            from marvin_watch.hooks.delivery import deliver_to_run

            return answer(payload, Reply(deliver_to_run(project, own_token())), project, time.time_ns())
        hook_input = look(payload, project, time.time_ns())
        if is_idle(hook_input, project):
            return None
        plan = decide(hook_input)
        # Most calls change nothing, and need not wait for the lock.
        if plan.write is not None or (plan.runs, plan.activity) != (hook_input.runs, hook_input.activity):
            with project.home.lock():
                hook_input = look(payload, project, time.time_ns())
                plan = decide(hook_input)
                if isinstance(plan.write, Renew):
                    hook_input = _renewed(hook_input._replace(runs=plan.runs), project)._replace(runs=hook_input.runs)
                    plan = decide(hook_input)
                try:
                    _carry_out(plan, hook_input, project)
                except Refused as refusal:  # The fleet's records, which a hook does not read, show a live holder.
                    if not isinstance(plan.write, Retake):
                        raise
                    plan = plan._replace(reply=Reply(refuse=f"marvin-watch: {refusal}"))
                    if project.arbiter and not payload.auto_resume:  # An outage must not lock the human out.
                        _carry_out(plan := decide(hook_input._replace(barred=str(refusal))), hook_input, project)
        is_news = payload.events or payload.moment not in TOOL_EVENTS or plan.runs != hook_input.runs
        if is_news and not payload.subagent and run_of(plan.runs[:1], payload.session):
            from marvin_watch.hooks.noting import take_notes  # Not for an ordinary tool call.

            take_notes(payload, project, hook_input.now)
        return answer(payload, _with_messages(hook_input, plan, project), project, time.time_ns())
    except (MarvinError, OSError) as error:
        if said := trouble(payload, plain(describe(error))):
            return said
        raise


def is_idle(hook_input: HookInput, project: Project) -> bool:
    """A tool call for which the hook neither writes nor says anything. A pass stands for this answer."""
    if hook_input.payload.moment not in TOOL_EVENTS or hook_input.payload.events:
        return False
    plan = decide(hook_input)
    return plan == HookDecision(hook_input.runs, hook_input.activity) and not _listener(hook_input, plan, project)


def _listener(hook_input: HookInput, plan: HookDecision, project: Project) -> Session | None:
    """The holder hears the human after a tool call, and before it ends its turn."""
    payload, reply, run = hook_input.payload, plan.reply, run_of(plan.runs[:1], hook_input.payload.session)
    ending = payload.moment is HookEvent.STOP and not payload.second_pass
    can_hear = (ending or payload.moment is HookEvent.AFTER_TOOL) and not (payload.subagent or reply.handoff)
    return run if run and can_hear and messages_changed(project) not in (0, plan.activity.messages_read) else None


def _with_messages(hook_input: HookInput, plan: HookDecision, project: Project) -> Reply:
    reply, ending = plan.reply, hook_input.payload.moment is HookEvent.STOP
    if not (run := _listener(hook_input, plan, project)):
        return reply
    from marvin_watch.hooks.delivery import deliver

    words = "\n\n".join(filter(None, (deliver(project, run.term), reply.refuse if ending else reply.tell)))
    return reply._replace(refuse=words) if ending else reply._replace(tell=words)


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
                if run_of(load_sessions(Home(root / HOME)), payload.session):
                    return root
                roots.append(root)
    return roots[0] if roots else None


def look(payload: Payload, project: Project, now: int) -> HookInput:
    """It writes nothing and asks no clock, so a call that is yet to come can be rehearsed."""
    runs = load_sessions(project.home)
    lease_view, death = read_lease_view(project, now), None
    if payload.moment in (HookEvent.FAILURE, HookEvent.END) and lease_view and run_of(runs[:1], payload.session):
        from marvin_watch.hooks.transcripts import death_of  # Its wordings are slow to load.

        death = death_of(payload, now, lease_view.touched)
    hook_input = HookInput(
        payload,
        now,
        project.rules,
        project.agent,
        token=own_token() or "",
        supervised=is_supervised(),
        lease_view=lease_view,
        runs=runs,
        activity=load_activity(project.home),
        processes=Processes(),
        death=death,
    )
    run = run_of(runs, payload.session)
    if run and lease_view and lease_view.standing(run, runs) is SessionRole.REPLACED:
        from marvin_watch.hooks.replaced import meanwhile

        hook_input = hook_input._replace(meanwhile=meanwhile(hook_input, lease_view, run, project.home))
    if payload.moment is HookEvent.AFTER_TOOL and not payload.subagent and run_of(runs[:1], payload.session):
        hook_input = hook_input._replace(percent_used=percent_used(payload.transcript, payload.gauges, now))
    if needs_processes(hook_input):
        return hook_input._replace(processes=look_at_processes(runs[0].pid if runs else 0, payload))
    return hook_input


def _renewed(hook_input: HookInput, project: Project) -> HookInput:
    from marvin_watch.memory.writer import Writer

    run = hook_input.runs[0]
    try:
        Writer(project, run.agent, run.token or None, hook_input.now).renew()
    except Refused as refusal:
        return hook_input._replace(barred=str(refusal))
    return hook_input._replace(lease_view=read_lease_view(project, hook_input.now))


def _carry_out(plan: HookDecision, hook_input: HookInput, project: Project) -> None:
    runs = plan.runs
    if plan.write is not None:
        from marvin_watch.memory.writer import Writer  # Once a minute, not at every tool call.

        run = runs[0]
        writer = Writer(project, run.agent, run.token or None, hook_input.now)
        match plan.write:
            case Beat(busy_for):
                writer.beat(busy_for)
            case Release(ending):
                writer.release(ending)
            case Retake():
                writer.take()
                runs = (run._replace(term=writer.term), *runs[1:])
    if runs != hook_input.runs:
        save_sessions(project.home, runs)
    if plan.activity != hook_input.activity:
        save_activity(project.home, plan.activity)
