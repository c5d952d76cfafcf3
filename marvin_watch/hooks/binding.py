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


def needs_processes(scene: HookInput) -> bool:
    """A session starts, ends or may take the lease."""
    payload, tenure = scene.payload, scene.tenure
    if tenure is None or payload.subagent:
        return False
    if payload.moment in (HookEvent.START, HookEvent.END):
        return True
    known = run_of(scene.runs, payload.session)
    if known and tenure.standing(known, scene.runs) is SessionRole.HOLDING:
        return False
    return _is_the_tokens_run(scene, tenure, known) or bool(holding_calls(scene, tenure))


def followed(scene: HookInput) -> HookInput:
    """The scene, with a known run followed into a new session or process."""
    payload, runs = scene.payload, scene.runs
    run = run_of(runs, payload.session)
    if payload.moment is HookEvent.START:
        run = run or next((known for known in runs if _made_way(known, scene)), None)
        if not run or is_a_copy(run, scene):
            return scene
        moved = _in_process(run.moved_to(payload.session), scene)
    elif run and payload.moment is HookEvent.PROMPT and payload.session != run.session:
        moved = run.moved_to(payload.session)  # A CLI can switch back to an earlier session.
    else:
        return scene
    return scene._replace(runs=with_changed(runs, run, moved._replace(transcript=payload.transcript)))


def is_a_copy(run: Session, scene: HookInput) -> bool:
    """The bound run's session was opened a second time, as `--continue` does, while the first still runs."""
    if run != scene.runs[0] or run.ended or not run.pid:
        return False
    processes = scene.processes
    return processes.bound_lives and processes.agent not in (0, run.pid)


def bound(scene: HookInput, tenure: LeaseView) -> HookInput | None:
    """The scene with this run bound to the current term; None if it has no claim to it."""
    payload, runs = scene.payload, scene.runs
    known = run_of(runs, payload.session)
    if known and tenure.standing(known, runs) is SessionRole.HOLDING:
        return None
    stopped = ""
    if _is_the_tokens_run(scene, tenure, known):
        stopped = runs[0].stopped if runs and runs[0].term == tenure.lease.term and tenure.lease.released else ""
    elif not (calls := holding_calls(scene, tenure)) or not _may_take_over(scene, tenure, calls):
        return None
    run = Session(
        tenure.lease.term,
        tenure.lease.agent,
        payload.vendor,
        payload.session,
        payload.transcript,
        token=tenure.local.token or "",
        supervised=scene.supervised and scene.token == tenure.local.token,
        earlier=known.moved_to(payload.session).earlier if known else (),
        stopped=stopped,
    )
    return scene._replace(runs=with_first(runs, _in_process(run, scene)), activity=Activity())


def holding_calls(scene: HookInput, tenure: LeaseView) -> list[Call]:
    """The calls by which the tool call that has just ended wrote the current term's holding."""
    payload, lease = scene.payload, tenure.lease
    if payload.moment is not HookEvent.AFTER_TOOL or lease.released or tenure.local.token not in (None, scene.token):
        return []
    calls = [call for call in calls_in(payload.command) if call.holds and call.agent in (None, lease.agent)]
    if calls and re.search(_FAILED, payload.output):
        calls = [call for call in calls if call.forces]
    if tenure.local.term and term_tag(lease.term) in payload.output:  # Only a write that held the lease prints it.
        return calls
    # The output was redirected, or is ferry's.
    just_now = scene.now - tenure.touched <= _JUST_NOW
    return [call for call in calls if just_now and (call.agent or scene.agent) == lease.agent]


def _in_process(run: Session, scene: HookInput) -> Session:
    found = scene.processes
    return run._replace(pid=found.agent, space=found.space, server=found.server, account=found.account)


def _made_way(run: Session, scene: HookInput) -> bool:
    """This session takes the place of the run's last one, in the same process."""
    payload = scene.payload
    if run.ended or run.vendor != payload.vendor or payload.why not in ("clear", "resume"):
        return False
    if run.switching:
        return scene.processes.agent == run.pid
    return payload.old_session_stays and payload.why == "clear" and run.pid != 0 and scene.processes.agent == run.pid


def _is_the_tokens_run(scene: HookInput, tenure: LeaseView, known: Session | None) -> bool:
    """A term that was taken for a command belongs to the first session under it. Nested runs come later."""
    if not scene.token or scene.token != tenure.local.token or scene.payload.moment is HookEvent.END:
        return False
    last = scene.runs[0] if scene.runs else None
    if last is None or last.token != scene.token:
        return True
    if known == last:
        return last.term != tenure.lease.term
    # The command is a script that starts one session after another.
    return scene.payload.moment is HookEvent.START and (last.ended or not scene.processes.bound_lives)


def _may_take_over(scene: HookInput, tenure: LeaseView, calls: list[Call]) -> bool:
    """Sessions that sign alike share a term, so a write that succeeded does not yet say that this one leads."""
    last = scene.runs[0] if scene.runs else None
    if last is None or last.ended or tenure.standing(last, scene.runs) is not SessionRole.HOLDING:
        return True
    processes = scene.processes
    if not processes.bound_lives:
        return True
    if last.pid in processes.above:
        return False
    return any(call.forces for call in calls) or scene.now >= scene.activity.live_until
