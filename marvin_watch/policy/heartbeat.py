"""A confirmed successor's tool calls are its heartbeat. The watcher writes the beats, for every machine to see."""

from dataclasses import replace

from marvin_watch.base.times import format_duration
from marvin_watch.memory import notes
from marvin_watch.memory.lease import beat_interval
from marvin_watch.memory.situation import Holder
from marvin_watch.policy.alerts import Kind
from marvin_watch.policy.plan import Beat, Plan
from marvin_watch.policy.state import Run
from marvin_watch.policy.verdict import State


def beat_for(plan: Plan, run: Run) -> Run:
    holder, process, watch = plan.evidence.situation.holder, plan.evidence.process, plan.settings.watch
    if holder is None or holder.released is not None or plan.verdict.state in (State.GONE, State.IDLE):
        return run
    # Work that a watcher finds long after it was done says nothing of now.
    if holder.lease.starting:  # It was confirmed by its progress.
        plan.actions.append(Beat(run, notes.Note()))
    elif max(process.worked_at, process.changed_at) > max(holder.heard, plan.now - watch.quiet_after // 2):
        beat_at = holder.heard + beat_interval(plan.settings.rules)
        plan.wake(beat_at)
        if plan.due(beat_at):
            plan.actions.append(Beat(run, notes.busy_until(holder.excused_until, plan.now)))
    elif process.open_call and process.open_call.id != run.excused_call:
        return _excuse_long_call(plan, run, holder)
    return run


def _excuse_long_call(plan: Plan, run: Run, holder: Holder) -> Run:
    call, window = plan.evidence.process.open_call, plan.settings.watch.quiet_after
    assert call
    excuse_at = holder.live_until - window // 6  # Early enough to reach the other machines.
    plan.wake(excuse_at)
    if not plan.due(excuse_at):
        return run
    until = max(holder.live_until, plan.now) + window
    plan.actions.append(Beat(run, notes.busy_until(until, plan.now)))
    since = format_duration(plan.now - plan.evidence.process.worked_at)
    reason = f"Its tool call{f' ({call.tool})' if call.tool else ''} has been running for {since}."
    then = f"Unless the call ends within {format_duration(until - plan.now)}, the successor counts as gone."
    plan.tell(Kind.LONG_CALL, f"{run.id}:{call.id}", f"successor {run.successor} is in a long tool call", reason, then)
    return replace(run, excused_call=call.id)
