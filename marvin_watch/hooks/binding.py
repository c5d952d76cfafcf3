"""Which run a payload comes from, and whether that run has just become the holder. Pure."""

import re

from marvin_watch.agents.dialect import HookEvent
from marvin_watch.base.errors import Refused
from marvin_watch.base.times import MINUTE
from marvin_watch.hooks.activity import Activity
from marvin_watch.hooks.calls import Call, calls_in
from marvin_watch.hooks.decision import HookInput
from marvin_watch.hooks.lease_view import LeaseView, SessionRole
from marvin_watch.hooks.sessions import Session, run_of, with_changed, with_first
from marvin_watch.memory.lease import term_tag

_JUST_NOW = 2 * MINUTE
# How we, argparse and the shell mark a command that did not take the lease.
_FAILED = rf"marvin-watch: {Refused.label}|usage: marvin-watch|(?:watch|ferry): .{{0,8}}not found"


def needs_processes(hook_input: HookInput) -> bool:
    """A session starts, ends or may take the lease."""
    payload, lease_view = hook_input.payload, hook_input.lease_view
    if lease_view is None or payload.subagent:
        return False
    if payload.moment in (HookEvent.START, HookEvent.END):
        return True
    known = run_of(hook_input.runs, payload.session)
    if known and lease_view.standing(known, hook_input.runs) is SessionRole.HOLDING:
        return False
    return _is_the_tokens_run(hook_input, lease_view, known) or bool(holding_calls(hook_input, lease_view))


def followed(hook_input: HookInput) -> HookInput:
    """The input, with a known run followed into a new session or process."""
    payload, runs = hook_input.payload, hook_input.runs
    run = run_of(runs, payload.session)
    if payload.moment is HookEvent.START:
        run = run or next((known for known in runs if _made_way(known, hook_input)), None)
        if not run or is_a_copy(run, hook_input):
            return hook_input
        moved = _in_process(run.moved_to(payload.session), hook_input)
    elif run and payload.moment is HookEvent.PROMPT and payload.session != run.session:
        moved = run.moved_to(payload.session)  # A CLI can switch back to an earlier session.
    else:
        return hook_input
    return hook_input._replace(runs=with_changed(runs, run, moved._replace(transcript=payload.transcript)))


def is_a_copy(run: Session, hook_input: HookInput) -> bool:
    """The bound run's session was opened a second time, as `--continue` does, while the first still runs."""
    if run != hook_input.runs[0] or run.ended or not run.pid:
        return False
    processes = hook_input.processes
    return processes.bound_lives and processes.agent not in (0, run.pid)


def bound(hook_input: HookInput, lease_view: LeaseView) -> HookInput | None:
    """The input with this run bound to the current term; None if it has no claim to it."""
    payload, runs = hook_input.payload, hook_input.runs
    known = run_of(runs, payload.session)
    if known and lease_view.standing(known, runs) is SessionRole.HOLDING:
        return None
    stopped = ""
    if _is_the_tokens_run(hook_input, lease_view, known):
        stopped = (
            runs[0].stopped if runs and runs[0].term == lease_view.lease.term and lease_view.lease.released else ""
        )
    elif not (calls := holding_calls(hook_input, lease_view)) or not _may_take_over(hook_input, lease_view, calls):
        return None
    run = Session(
        lease_view.lease.term,
        lease_view.lease.agent,
        payload.vendor,
        payload.session,
        payload.transcript,
        token=lease_view.local.token or "",
        supervised=hook_input.supervised and hook_input.token == lease_view.local.token,
        earlier=known.moved_to(payload.session).earlier if known else (),
        stopped=stopped,
    )
    return hook_input._replace(runs=with_first(runs, _in_process(run, hook_input)), activity=Activity())


def holding_calls(hook_input: HookInput, lease_view: LeaseView) -> list[Call]:
    """The calls by which the tool call that has just ended wrote the current term's holding."""
    payload, lease = hook_input.payload, lease_view.lease
    if (
        payload.moment is not HookEvent.AFTER_TOOL
        or lease.released
        or lease_view.local.token not in (None, hook_input.token)
    ):
        return []
    calls = [call for call in calls_in(payload.command) if call.holds and call.agent in (None, lease.agent)]
    if calls and re.search(_FAILED, payload.output):
        calls = [call for call in calls if call.forces]
    if lease_view.local.term and term_tag(lease.term) in payload.output:  # Only a write that held the lease prints it.
        return calls
    # The output was redirected, or is ferry's.
    just_now = hook_input.now - lease_view.touched <= _JUST_NOW
    return [call for call in calls if just_now and (call.agent or hook_input.agent) == lease.agent]


def _in_process(run: Session, hook_input: HookInput) -> Session:
    found = hook_input.processes
    return run._replace(pid=found.agent, space=found.space, server=found.server, account=found.account)


def _made_way(run: Session, hook_input: HookInput) -> bool:
    """This session takes the place of the run's last one, in the same process."""
    payload = hook_input.payload
    if run.ended or run.vendor != payload.vendor or payload.why not in ("clear", "resume"):
        return False
    if run.switching:
        return hook_input.processes.agent == run.pid
    return (
        payload.old_session_stays and payload.why == "clear" and run.pid != 0 and hook_input.processes.agent == run.pid
    )


def _is_the_tokens_run(hook_input: HookInput, lease_view: LeaseView, known: Session | None) -> bool:
    """A term that was taken for a command belongs to the first session under it. Nested runs come later."""
    if not hook_input.token or hook_input.token != lease_view.local.token or hook_input.payload.moment is HookEvent.END:
        return False
    last = hook_input.runs[0] if hook_input.runs else None
    if last is None or last.token != hook_input.token:
        return True
    if known == last:
        return last.term != lease_view.lease.term
    # The command is a script that starts one session after another.
    return hook_input.payload.moment is HookEvent.START and (last.ended or not hook_input.processes.bound_lives)


def _may_take_over(hook_input: HookInput, lease_view: LeaseView, calls: list[Call]) -> bool:
    """Sessions that sign alike share a term, so a write that succeeded does not yet say that this one leads."""
    last = hook_input.runs[0] if hook_input.runs else None
    if last is None or last.ended or lease_view.standing(last, hook_input.runs) is not SessionRole.HOLDING:
        return True
    processes = hook_input.processes
    if not processes.bound_lives:
        return True
    if last.pid in processes.above:
        return False
    return any(call.forces for call in calls) or hook_input.now >= hook_input.activity.live_until
