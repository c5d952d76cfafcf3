"""The life of one run, as the table `PHASES` at the end.

Each step is saved before it is done and can be done again, so the watcher may die between any two.
"""

from collections.abc import Callable
from dataclasses import replace
from enum import StrEnum, auto
from typing import NamedTuple

from marvin_watch.base.times import format_duration, next_within
from marvin_watch.memory import notes
from marvin_watch.memory.lease import Lease, beat_interval
from marvin_watch.memory.situation import Holder
from marvin_watch.policy import spending
from marvin_watch.policy.endings import WHY_STOPPED, account_for
from marvin_watch.policy.plan import Beat, Plan, Release, Spawn, StopRun
from marvin_watch.policy.state import Kind, Night, Run, Stop
from marvin_watch.policy.verdict import State

_FAILURES_TOLD = 5


# A confirmed successor's tool calls are its heartbeat. The watcher writes the beats, for every machine to see.


def beat_for(plan: Plan, run: Run) -> Run:
    holder, process, watch = plan.holder, plan.evidence.process, plan.settings.watch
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


class Phase(StrEnum):
    TAKING = auto()
    WAITING = auto()
    SPAWNING = auto()
    STARTING = auto()
    WORKING = auto()
    FINISHING = auto()
    STOPPING = auto()
    ENDED = auto()


class Row(NamedTuple):
    meaning: str
    stops: tuple[Stop, ...]  # What stops a run in this phase. The first that holds is the reason.
    step: Callable[[Plan, Run], Run | None]  # Returns the run, unless it is over.


def supervise(plan: Plan) -> None:
    policy_state = plan.policy_state
    if not (plan.evidence.dry_run or plan.evidence.fault):
        spending.close_lost_bills(plan)
    if policy_state.run is None:
        return
    if plan.evidence.blind:
        policy_state.run = _hold_to_caps(plan, policy_state.run)
        return
    run = _catch_up(plan, policy_state.run)
    spending.book(plan, run)
    stops = PHASES[phase_of(plan, run)].stops
    if plan.evidence.process.unpermitted and not run.stopping and run.last_note is None:  # Its keeper was quicker.
        run = stop(plan, run, Stop.DISPLACED if _must_stop(plan, run, Stop.DISPLACED) else Stop.LAPSED)
    elif why := next((why for why in stops if _must_stop(plan, run, why)), None):
        run = stop(plan, run, why)
    policy_state.run = PHASES[phase_of(plan, run)].step(plan, run)
    if policy_state.run is None:
        policy_state.rival_since = None


def phase_of(plan: Plan, run: Run) -> Phase:
    process = plan.evidence.process
    if process.ending:
        return Phase.ENDED
    if run.term is None:
        return Phase.TAKING
    if run.stopping:
        return Phase.STOPPING
    if run.let_go:
        return Phase.FINISHING
    if process.started:
        return Phase.WORKING if run.confirmed else Phase.STARTING
    # After a restart its time to confirm starts afresh.
    return Phase.WAITING if run.spawned is None or run.spawned < plan.policy_state.settled_at else Phase.SPAWNING


def stop(plan: Plan, run: Run, why: Stop) -> Run:
    plan.log("stopping", f"Stopping {run.successor}: {WHY_STOPPED[why]}.", successor=run.successor)
    return replace(run, stopping=why)


def _hold_to_caps(plan: Plan, run: Run) -> Run:
    """All that can be done without sight of the channel."""
    if phase_of(plan, run) in (Phase.STARTING, Phase.WORKING):
        spending.book(plan, run)
        why = next((why for why in (Stop.ALLOWANCE, Stop.SPENT) if _must_stop(plan, run, why)), None)
        return _ask_to_stop(plan, stop(plan, run, why)) if why else run
    return run


def _lease_of(plan: Plan, run: Run) -> Lease | None:
    """The lease, if the latest term is this run's."""
    situation = plan.evidence.situation
    return situation.holder.lease if situation.holder and situation.local.token == run.token else None


def _catch_up(plan: Plan, run: Run) -> Run:
    """Note what the records show: the lease taken, the successor's first word, its release, a rival at work."""
    policy_state, lease, rival = plan.policy_state, _lease_of(plan, run), plan.evidence.situation.rival
    if lease and run.term is None:
        # Time for another watcher's take to arrive, and for ours to reach it.
        wait = 2 * plan.settings.watch.sync_delay if plan.peers and not plan.arbiter else 0
        run = replace(run, term=lease.term, start_at=plan.now + wait)
        policy_state.night = Night(run.night or run.id, lease.term)
    is_starting = plan.evidence.process.started and not run.confirmed
    if lease and is_starting and (_has_spoken(plan, lease) or _has_worked(plan, run)):
        run, ending = replace(run, confirmed=True, is_deaf=not _has_spoken(plan, lease)), plan.evidence.process.ending
        # Work that shows only as the command fails is no cause for an all-clear.
        plan.just_confirmed = not (run.is_deaf and ending and ending.code != 0)
        policy_state.failures = ()
        words = f"{run.successor} has taken over as {run.agent}."
        plan.log("confirmed", words, successor=run.successor, agent=run.agent)
    if lease and run.confirmed:
        run = replace(run, let_go=(run.let_go or plan.now) if lease.released and not lease.death else None)
    policy_state.rival_since = (policy_state.rival_since or rival.held) if rival and rival.held else None
    plan.wake(run.start_at, _last_words_until(plan, run), None if run.confirmed else _confirm_by(plan, run))
    return run


def _has_spoken(plan: Plan, lease: Lease) -> bool:
    """Only a brief or beat that the watcher did not write counts."""
    situation = plan.evidence.situation
    brief = situation.page and situation.page.agent == lease.agent and situation.page.verified
    wrote_brief = bool(brief and brief.updated_at > lease.start)
    # A write marks the local term before the holding, and has not happened until both show it.
    return wrote_brief or (not lease.starting and (situation.local.confirmed or not lease.released))


def _has_worked(plan: Plan, run: Run) -> bool:
    """A `command` may never have heard of us. Its progress counts once it has ended, or its time to call is up."""
    process, successor = plan.evidence.process, plan.settings.successor_named(run.successor)
    if not successor or successor.preset or run.stopping:
        return False
    if process.ending:
        return process.ending.changed
    return process.changed_at > 0 and plan.due(_confirm_by(plan, run))


def _confirm_by(plan: Plan, run: Run) -> int:
    return (run.spawned or run.start_at) + plan.settings.launch.confirm_within


def _last_words_until(plan: Plan, run: Run) -> int:
    return run.let_go + plan.time_for_last_words if run.let_go else 0


def _must_stop(plan: Plan, run: Run, why: Stop) -> bool:
    policy_state, situation, lease = plan.policy_state, plan.evidence.situation, _lease_of(plan, run)
    match why:
        case Stop.DISPLACED:  # Before the start, a word under the run's name is plain `ferry` at work.
            if plan.arbiter and plan.arbiter.has_displaced(run):
                return True
            return not lease or not (lease.released or lease.starting or plan.evidence.process.started)
        case Stop.LAPSED:
            return plan.arbiter is not None and plan.arbiter.has_lapsed()
        case Stop.LET_GO:
            return not lease or (lease.released and plan.due(_last_words_until(plan, run)))
        case Stop.CALLED_OFF:
            is_within_hours = plan.due(next_within(plan.settings.launch.hours, plan.now))
            if spending.caps_taken(plan, run.successor, run) or not is_within_hours:
                return True
            return bool(policy_state.paused or situation.predecessor or (situation.page and situation.page.withheld))
        case Stop.HALTED:  # A `stop` counts only while its own pause stands, so an old one does nothing.
            return plan.evidence.process.halted or (
                policy_state.paused and plan.evidence.stopped_at == policy_state.pause.set_at
            )
        case Stop.SPENT:
            return bool(spending.caps_passed(plan, run))
        case Stop.ALLOWANCE:
            return spending.overdrawn_window(plan) is not None
        case Stop.STALLED:
            return plan.evidence.process.stalled
        case Stop.YIELDED:
            held, since = situation.rival and situation.rival.held, policy_state.rival_since
            return bool(held and since and held - since >= max(2 * plan.settings.watch.sync_delay, 1))
    return why is Stop.UNCONFIRMED and plan.due(_confirm_by(plan, run)) and not plan.settling


def _give_up(plan: Plan, run: Run) -> None:
    """The lease was never taken. If a launch is still wanted, it starts afresh."""
    spending.refund(plan, run)


def _start_in_time(plan: Plan, run: Run) -> Run:
    if not plan.due(run.start_at) or plan.settling:
        return run
    if run.spawned is None:
        words = f"Starting {run.successor} as {run.agent}."
        plan.log("launch", words, successor=run.successor, agent=run.agent, run=run.id)
    return _spawn(plan, replace(run, spawned=plan.now))


def _spawn(plan: Plan, run: Run) -> Run:
    plan.policy_state.last_run = (run.term or "", plan.now)
    plan.policy_state.last_successor = run.successor
    # The budget counts from the start of the process, however long the lease had to wait.
    dollars = spending.reserve(plan, run)
    plan.wake(_confirm_by(plan, run))
    plan.actions.append(Spawn(run, tuple(map(str, plan.policy_state.failures[-_FAILURES_TOLD:])), dollars))
    return run


def _let_be(plan: Plan, run: Run) -> Run:
    return run


def _ask_to_stop(plan: Plan, run: Run) -> Run:
    plan.actions.append(StopRun(run.id))
    return run


def _wind_up(plan: Plan, run: Run) -> Run | None:
    process, lease = plan.evidence.process, _lease_of(plan, run)
    assert process.ending
    if run.last_note is None:
        ending = account_for(plan, run, lease, process.ending)
        run = replace(run, last_note=notes.spell(ending) if ending else "")
        if window := spending.overdrawn_window(plan):
            spending.leave_to_human(plan, run.successor, window.resets_at)
    ending = notes.read(run.last_note or "").ending
    if lease and ending and lease.note.ending != ending and not process.release_failed:
        plan.actions.append(Release(run, ending))
        return run
    return None


_LOST = (Stop.HALTED, Stop.DISPLACED, Stop.LET_GO, Stop.LAPSED)
_USED_UP = (Stop.STALLED, Stop.ALLOWANCE, Stop.SPENT)
_OVERDUE = (Stop.YIELDED, Stop.UNCONFIRMED)
# A run goes down this table. It may skip to `ended` from any phase.
PHASES = {
    Phase.TAKING: Row("the launch is booked, and the lease asked for", (), _give_up),
    Phase.WAITING: Row("the lease is taken, and travels to other watchers", (*_LOST, Stop.CALLED_OFF), _start_in_time),
    Phase.SPAWNING: Row("the keeper is asked to start it", (*_LOST, Stop.CALLED_OFF, *_OVERDUE), _spawn),
    Phase.STARTING: Row("its process runs", (*_LOST, *_USED_UP, *_OVERDUE), _let_be),
    Phase.WORKING: Row("it has written a brief or a beat", (*_LOST, *_USED_UP, Stop.YIELDED), beat_for),
    Phase.FINISHING: Row(
        "it has stepped down, and has the grace for its last words", (Stop.HALTED, Stop.LET_GO, Stop.LAPSED), _let_be
    ),
    Phase.STOPPING: Row("the keeper is asked to end it", (), _ask_to_stop),
    Phase.ENDED: Row("its end is booked, and its release written", (), _wind_up),
}
