"""The whole policy, one step: the policy state, evidence and the time in; a new state, alerts and actions out."""

from copy import copy
from dataclasses import replace

from marvin_watch.base.times import MINUTE, format_time
from marvin_watch.ferryman.timestamps import render
from marvin_watch.memory.situation import Holder
from marvin_watch.policy import arbiter, incidents, launching, notices, ranking, run, spending, tasking
from marvin_watch.policy.arbiter import Arbiter
from marvin_watch.policy.evidence import Evidence, Peer
from marvin_watch.policy.plan import FORGET_PEER_AFTER, Event, Plan
from marvin_watch.policy.state import PolicyState
from marvin_watch.policy.verdict import State, Verdict, Watched, at_prompt, is_handed, judge, summary_of
from marvin_watch.project.settings import Settings, Watch

# How long another watcher may be "sending" an alert before we send it ourselves.
_SENDING_PATIENCE = MINUTE


# Several watchers, one outcome: who is heard, and which alerts another has sent already.


def beacon_interval(watch: Watch) -> int:
    # Short enough that a broken link is known well before the holder's silence counts.
    return watch.quiet_after // 10


def is_heard(peer: Peer, watch: Watch, now: int) -> bool:
    return now < _missed_at(peer, watch)


def _missed_at(peer: Peer, watch: Watch) -> int:
    # However slow its beacon, it is missed before a holder that was cut off with it counts as gone.
    return peer.heard + 2 * min(peer.every, watch.quiet_after // 4) + watch.sync_delay


def follow_link(plan: Plan) -> None:
    """A watcher is alone if it knows of others and hears none: their machines are dead, or the link is."""
    policy_state, peers = plan.policy_state, plan.peers
    missed_at = max((_missed_at(peer, plan.settings.watch) for peer in peers), default=0)
    alone = bool(peers) and plan.due(missed_at)
    plan.wake(max(peer.heard for peer in peers) + FORGET_PEER_AFTER if alone else missed_at)
    if policy_state.alone and not alone and not plan.arbiter:
        policy_state.doubted = plan.now  # A beacon can overtake the records that show the holder to be alive.
    policy_state.alone = alone


def release_alerts(plan: Plan) -> None:
    """Send those whose turn has come, and those whose turn a step of the clock has put out of reach."""
    peers = [peer for peer in plan.evidence.peers if peer.trusted]
    patience = min(_SENDING_PATIENCE, plan.settings.watch.quiet_after * 2)
    waiting = []
    for due, alert in plan.policy_state.waiting:
        send_at = due + patience if any(alert.is_among(peer.sending) for peer in peers) else due
        if sender := next((peer for peer in peers if alert.is_among(peer.alerted)), None):
            plan.log("skipped", f"The watcher {sender.name} has sent this alert: {alert.headline}", kind=alert.kind)
        elif alert.at > plan.now or plan.due(send_at):
            plan.alerts.append(alert)
        else:
            plan.wake(send_at)
            waiting.append((due, alert))
    plan.policy_state.waiting = tuple(waiting)


def decide(policy_state: PolicyState, evidence: Evidence, settings: Settings, now: int, fresh_token: str) -> Plan:
    """`fresh_token` is a random value, in case a run begins."""
    policy_state = copy(policy_state)
    if (step := now - policy_state.latest) < 0:  # The clock was set back while no watcher ran.
        policy_state = replace(policy_state.shifted(step), settled_at=policy_state.settled_at)
    if policy_state.state is State.BLIND and not evidence.blind:
        policy_state.settled_at = now + settings.watch.settle
    if evidence.fault or policy_state.had_fault:  # It lasted until now, for all that we know.
        policy_state.awake_since, policy_state.had_fault = now, bool(evidence.fault)
    plan = Plan(evidence, settings, now, verdict_for(policy_state, evidence, settings, now), policy_state, fresh_token)
    plan.arbiter = Arbiter(plan, evidence.arbiter) if evidence.arbiter else None
    _follow_pause(plan)
    follow_link(plan)
    run.supervise(plan)  # Before launching: a run that has ended makes room, and may rest its successor.
    _follow_state(plan)
    tasking.follow(plan)
    decision = launching.consider(plan)  # Before any alert, which says what happens next.
    policy_state.hindrance = decision.words if decision.obstacle and not decision.until else ""
    incidents.follow(plan, decision)
    notices.follow_waiting(plan)
    notices.give(plan, decision)
    if plan.arbiter:
        plan.arbiter.conclude()
        arbiter.give_alerts(plan, plan.arbiter)
    release_alerts(plan)  # An alert whose turn has come goes out with the plan that raised it.
    ranking.rank(plan, decision)
    ranking.add_answers(plan)
    plan.wake(plan.verdict.next_change, policy_state.settled_at, policy_state.pause.until)
    return plan


def what_next(plan: Plan) -> str:
    """The alert's sentence, for whoever looks between two ticks. The plan is theirs, and is not carried out."""
    _follow_pause(plan)
    decision, situation, launch = launching.consider(plan), plan.evidence.situation, plan.settings.launch
    if plan.verdict.state is State.BLIND:
        return incidents.BLIND_NEXT
    if is_handed(plan.evidence) and plan.verdict.state not in (State.RELEASED, State.GONE):
        return launching.why_none_can_start(plan) or "A successor is launched now."
    if situation.holder is None:
        return tasking.queue_waits_for(plan) or notices.VACANT_NEXT
    if plan.verdict.state is State.CONTESTED and situation.rival:
        return notices.contested_next(plan, situation.rival.agent)
    if at_prompt(plan.evidence, plan.now):
        return notices.PROMPT_NEXT
    if plan.policy_state.hindrance and (decision.coming or decision.obstacle == "alone"):
        return plan.policy_state.hindrance
    is_answered_chat = plan.verdict.state is State.IDLE and not (plan.tasks.open or plan.evidence.has_fleet)
    is_over = is_answered_chat or summary_of(situation.holder) is not None
    if is_over and not (plan.verdict.owed or decision.coming or decision.obstacle):
        if task := plan.tasks.next_for_hand_over():
            return tasking.queue_waits_for(plan) or f"`marvin-watch hand-over` gives task {task.id} to a successor."
        return "Nothing is launched until there is new work."
    if decision.words:
        return decision.words
    if notices.wait_in(plan.evidence, plan.policy_state, plan.now):
        return notices.QUESTION_NEXT
    if plan.policy_state.paused:
        return launching.paused_in_words(plan)
    if plan.settings.successor and State.GONE in launch.on and spending.allows_launches(plan):
        return "If it dies with work left, you are told, and a successor takes over as soon as one may start."
    return "If it dies with work left, you are told. No successor is set up to take over."


def verdict_for(policy_state: PolicyState, evidence: Evidence, settings: Settings, now: int) -> Verdict:
    ours, confirm_by = policy_state.run, None
    if ours and ours.token == evidence.situation.local.token:
        confirm_by = (ours.spawned or max(ours.start_at, now)) + settings.launch.confirm_within
    watched = Watched(policy_state.settled_at, confirm_by, policy_state.awake_since)
    return judge(evidence, settings.watch, now, watched)


def _follow_pause(plan: Plan) -> None:
    policy_state = plan.policy_state
    if plan.evidence.pause.set_at > policy_state.pause.set_at:
        policy_state.pause = plan.evidence.pause
    paused = not plan.due(policy_state.pause.until)
    if paused and not policy_state.paused:
        until = format_time(policy_state.pause.until)
        plan.log("paused", f"No successor is launched and no death is reported until {until}.")
    elif policy_state.paused and not paused:
        plan.log("unpaused", "The pause is over.")
    policy_state.paused = paused


def _follow_state(plan: Plan) -> None:
    policy_state, verdict, holder = plan.policy_state, plan.verdict, plan.holder
    agent = holder.lease.agent if holder else None
    if (verdict.state, agent) != (policy_state.state, policy_state.holder):
        policy_state.state, policy_state.holder, policy_state.since = verdict.state, agent, plan.now
        plan.events.append(state_event(plan))
    elif verdict.state is State.ALIVE and plan.who != policy_state.who:
        plan.events.append(state_event(plan))  # Its CLI has become known, or another signs with the same name.
    policy_state.who = plan.who


def state_event(plan: Plan) -> Event:
    verdict, holder = plan.verdict, plan.holder
    fields = {
        "state": verdict.state,
        "holder": plan.policy_state.holder,
        "who": plan.who or None,
        "reason": verdict.reason,
        "cause": verdict.cause,
        "last_heard": last_heard(holder),
    }
    return Event("state", plan.reason, fields)


def last_heard(holder: Holder | None) -> str | None:
    return render(holder.heard) if holder and holder.heard_by else None
