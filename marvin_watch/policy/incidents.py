"""Incidents: one alert, reminders until `ack` or recovery, escalation, and one all-clear."""

from dataclasses import replace

from marvin_watch.base.times import SECOND, format_duration
from marvin_watch.memory.situation import Holder
from marvin_watch.memory.tasks import Parked, TaskState
from marvin_watch.policy import spending
from marvin_watch.policy.launching import LaunchDecision
from marvin_watch.policy.plan import Plan
from marvin_watch.policy.state import Audience, Incident, Kind
from marvin_watch.policy.verdict import State

# The shortest absence that is news: Syncthing leaves a gap when it replaces a file.
MOMENT = SECOND
_FLAPS = 3
BLIND_NEXT = "No successor is launched until the shared folder can be read again."


def follow(plan: Plan, decision: LaunchDecision) -> None:
    _follow_sight(plan)
    if plan.verdict.state is not State.BLIND and (holder := plan.holder):
        _follow_holder(plan, holder, decision)


def _follow_sight(plan: Plan) -> None:
    policy_state, watch = plan.policy_state, plan.settings.watch
    if plan.verdict.state is not State.BLIND:
        if not plan.settling:
            policy_state.unsighted = None
        _recover(plan, Kind.BLIND, "the shared folder can be read again")
        return
    # Sight that comes and goes would put off every verdict, so it counts as none.
    policy_state.unsighted = policy_state.unsighted or plan.now
    patience = max(watch.settle, MOMENT)
    blind_at = min(policy_state.since + patience, policy_state.unsighted + max(watch.quiet_after, 2 * patience))
    plan.wake(blind_at)
    if plan.due(blind_at):
        headline = "the shared folder cannot be read"
        _raise(plan, Kind.BLIND, f"blind:{plan.evidence.me}:{plan.now}", headline, plan.reason, BLIND_NEXT)
        _remind(plan, Kind.BLIND, headline, BLIND_NEXT)


def _follow_holder(plan: Plan, holder: Holder, decision: LaunchDecision) -> None:
    incident = plan.policy_state.incidents.get(Kind.GONE)
    if plan.verdict.state is State.GONE:
        if not plan.policy_state.paused and not is_told_elsewhere(plan, decision):
            _follow_death(plan, holder, decision)
    elif incident and _was_called_off(plan):
        end_quietly(plan, Kind.GONE, "the task was called off")
    elif incident and (news := _good_news(plan, holder, incident, decision)):
        _recover(plan, Kind.GONE, news)
    if not plan.policy_state.paused and not plan.settling:
        _remind(plan, Kind.GONE, "no agent is at work", decision.words)


def is_told_elsewhere(plan: Plan, decision: LaunchDecision) -> bool:
    """One limit that stops the agents of several worktrees is one incident, which the first of them keeps."""
    return Kind.GONE not in plan.policy_state.incidents and spending.is_told_elsewhere(plan, launching=decision.coming)


def _was_called_off(plan: Plan) -> bool:
    """By `stop`, `undo` or `queue --drop`."""
    task = plan.evidence.tasks.current
    if plan.evidence.has_fleet or plan.verdict.state is not State.RELEASED:
        return False
    return not task or (task.state is TaskState.PARKED and task.parked is not Parked.LEFT)


def _follow_death(plan: Plan, holder: Holder, decision: LaunchDecision) -> None:
    incident, predecessor = plan.policy_state.incidents.get(Kind.GONE), plan.evidence.situation.predecessor
    # A launch that the last holder's word called off is no death. Whether that one has died shows when it goes quiet.
    if predecessor and (not holder.heard_by or (incident and not incident.recovered)):
        plan.wake(predecessor.quiet_at)
        return
    if incident and incident.silence != holder.silence and _spoke_during(incident, holder):
        # It came back and died again, unseen. An all-clear would be false by now.
        if _is_flapping(plan, Kind.GONE):
            _update(plan, Kind.GONE, replace(incident, recovered=plan.now))
        else:
            _close(plan, Kind.GONE)
    headline, (reason, quote) = f"{plan.who} is gone", _with_last_failure(plan)
    if _raise(plan, Kind.GONE, _key_for(plan, holder), headline, reason, decision.words, quote):
        _mark_told(plan, decision)
        spending.mark_told(plan)
    _update(plan, Kind.GONE, replace(plan.policy_state.incidents[Kind.GONE], silence=holder.silence))


def _key_for(plan: Plan, holder: Holder) -> str:
    peers = [peer for peer in plan.peers if peer.trusted]

    def is_used(key: str) -> bool:
        return key in plan.policy_state.told or any(f"{key}:all-clear" in peer.alerted for peer in peers)

    # A peer's successor that failed belongs to the incident that the peer has open.
    launchers = [peer for peer in peers if peer.launched == holder.lease.term and not holder.heard_by]
    theirs = (key.partition("#")[0] for peer in launchers for key in peer.incidents if key.startswith("gone:"))
    # The name of its silence depends on which came first here, the launch or the word that called it off.
    own = holder.silence if holder.heard_by else f"{holder.lease.term}:{holder.lease.holding.touched_at}"
    key = next((key for key in theirs if not is_used(key)), f"gone:{own}")
    # One silence can be an incident twice, and the second must not pass for sent or acknowledged.
    while is_used(key):
        key += "+"
    return key


def _good_news(plan: Plan, holder: Holder, incident: Incident, decision: LaunchDecision) -> str | None:
    state, agent, rival = plan.verdict.state, plan.who, plan.evidence.situation.rival
    if holder.heard_by and holder.is_live(plan.now):
        return f"{agent} is at work"
    if rival and (rival.at_work or 0) > incident.raised and not plan.policy_state.run:
        return f"{rival.agent} is at work"
    if plan.just_confirmed or (state is State.RELEASED and _spoke_during(incident, holder)):
        return f"{agent} has been at work"
    pending = plan.verdict.owed or decision.coming or decision.obstacle or plan.policy_state.run or plan.settling
    return "no work is waiting any more" if state in (State.IDLE, State.RELEASED) and not pending else None


def _spoke_during(incident: Incident, holder: Holder) -> bool:
    return holder.last_word > incident.raised


def _with_last_failure(plan: Plan) -> tuple[str, str]:
    """The verdict's reason or, if it was our own successor that failed, the particulars and its error."""
    holder, failures = plan.holder, plan.policy_state.failures
    if failures and holder and holder.lease.death and plan.policy_state.last_ran(holder.lease.term):
        return f"Successor {failures[-1]}.", failures[-1].error
    task = plan.evidence.tasks.open
    return plan.reason, f"Its error: {task.error}" if task and task.error else ""


def obstacle_key(plan: Plan, decision: LaunchDecision) -> str:
    """The human hears of each obstacle once in an incident, and once more if it returns after an `ack`."""
    incident, holder = plan.policy_state.incidents.get(Kind.GONE), plan.holder
    if incident is None or incident.recovered:
        return f"{decision.obstacle}:{holder and holder.silence}"
    return f"{decision.obstacle}:{incident.key}" + (":again" if incident.tried_after_ack else "")


def _mark_told(plan: Plan, decision: LaunchDecision) -> None:
    # Only if this very alert is sure to go out, and not another watcher's in its place.
    unheard = decision.obstacle == "alone" or (plan.arbiter and plan.policy_state.alone)
    if decision.obstacle and (unheard or not plan.wait_for_turn(trusted_only=True)):
        plan.remember(obstacle_key(plan, decision))


def _raise(plan: Plan, kind: Kind, key: str, headline: str, reason: str, next_step: str, quote: str = "") -> bool:
    """Open the incident if it is not open. True if that alerted."""
    policy_state, incident = plan.policy_state, plan.policy_state.incidents.get(kind)
    if incident and not incident.recovered:
        return False
    # A relapse needs no alert while the last one still stands; after an `ack` or a peer's all-clear it does not.
    if incident and incident.ack_key not in plan.evidence.acked and not _was_cleared_by_peer(plan, incident):
        _update(plan, kind, replace(incident, recovered=None, relapses=incident.relapses + 1, raised=plan.now))
        return False
    window = max(plan.settings.alerts.remind_every, 6 * plan.settings.watch.quiet_after)
    lately = [at for at in policy_state.recent.get(kind, ()) if at > plan.now - window]
    policy_state.recent = policy_state.recent | {kind: (*lately, plan.now)}
    if _is_flapping(plan, kind):
        calm = format_duration(_calm(plan))
        next_step += f" This keeps happening, so the all-clear will wait for {calm} without trouble."
    _update(plan, kind, Incident(key, plan.now, raised=plan.now))
    plan.remember(key)
    plan.tell(kind, key, headline, reason, next_step, quote=quote)
    return True


def _was_cleared_by_peer(plan: Plan, incident: Incident) -> bool:
    return any(f"{incident.key}:all-clear" in peer.alerted for peer in plan.evidence.peers if peer.trusted)


def stand(plan: Plan, kind: Kind, key: str, headline: str, next_step: str, quote: str) -> None:
    """An incident that only the human can end, so it cannot flap."""
    if kind not in plan.policy_state.incidents:
        _update(plan, kind, Incident(key, plan.now, raised=plan.now))
        plan.tell(kind, key, headline, plan.reason, next_step, quote=quote)
    _remind(plan, kind, headline, next_step, quote)


def end_quietly(plan: Plan, kind: Kind, news: str) -> None:
    """Whoever ended it knows. Only those whom it was escalated to get an all-clear."""
    incident = plan.policy_state.incidents[kind]
    _close(plan, kind)
    if incident.escalated and plan.verdict.state is not State.GONE:
        key = f"{incident.key}:all-clear"
        plan.tell(Kind.ALL_CLEAR, key, f"all clear, {news}", plan.reason, about=kind, audience=Audience.BOTH)


def _remind(plan: Plan, kind: Kind, headline: str, next_step: str, quote: str = "") -> None:
    incident, alerts = plan.policy_state.incidents.get(kind), plan.settings.alerts
    if not incident or incident.recovered:
        return
    if incident.ack_key in plan.evidence.acked:
        if plan.verdict.state is State.STARTING:
            _update(plan, kind, replace(incident, tried_after_ack=True))
        return
    headline = f"{headline}, for {format_duration(plan.now - incident.opened)} now"
    reason, next_step = plan.reason, f"{next_step} `marvin-watch ack` stops these reminders.".strip()
    # Numbered by the clock, so that every watcher means the same reminder.
    number = max(plan.now - incident.opened, 0) // alerts.remind_every
    escalate_at = incident.opened + alerts.escalate_after if alerts.escalate_urls and not incident.escalated else None
    plan.wake(incident.opened + (number + 1) * alerts.remind_every, escalate_at)
    if number not in (0, incident.reminders):
        incident = replace(incident, reminders=number)
        key = f"{incident.key}:reminder {number}"
        plan.tell(Kind.REMINDER, key, headline, reason, next_step, kind, audience=_audience(incident), quote=quote)
    if escalate_at and plan.due(escalate_at):
        incident = replace(incident, escalated=True)
        key = f"{incident.key}:escalation"
        plan.tell(Kind.ESCALATION, key, headline, reason, next_step, kind, audience=Audience.ESCALATION, quote=quote)
    _update(plan, kind, incident)


def _recover(plan: Plan, kind: Kind, news: str) -> None:
    if not (incident := plan.policy_state.incidents.get(kind)):
        return
    recovered = incident.recovered or plan.now
    # Holding back the all-clear, and not the alert, means that the human's last word is never a false comfort.
    if _is_flapping(plan, kind) and not plan.due(recovered + _calm(plan)):
        plan.wake(recovered + _calm(plan))
        _update(plan, kind, replace(incident, recovered=recovered))
        return
    _close(plan, kind)
    # After our all-clear, an alert that a peer sent before it no longer stands for the next death.
    for key in (key for peer in plan.peers if peer.trusted for key in peer.incidents):
        plan.remember(key.partition("#")[0])
    if incident.recovered and kind is Kind.GONE and _told_of_silence(plan):
        return  # It was held back, and by now would be a false last word.
    reason = f"Recovered {format_duration(recovered - incident.opened)} after the alert. {plan.reason}"
    key = f"{incident.key}:all-clear"
    plan.tell(Kind.ALL_CLEAR, key, f"all clear, {news}", reason, about=kind, audience=_audience(incident))


def _told_of_silence(plan: Plan) -> bool:
    holder = plan.holder
    keys = tuple(f"{kind}:{holder.silence}" for kind in (Kind.RELEASED, Kind.IDLE, Kind.FINISHED)) if holder else ()
    return any(key.startswith(keys) for key in plan.policy_state.told)


def _is_flapping(plan: Plan, kind: Kind) -> bool:
    return len(plan.policy_state.recent.get(kind, ())) >= _FLAPS


def _calm(plan: Plan) -> int:
    return 2 * plan.settings.watch.quiet_after + plan.settings.watch.grace


def _audience(incident: Incident) -> Audience:
    return Audience.BOTH if incident.escalated else Audience.USUAL


def _close(plan: Plan, kind: Kind) -> None:
    plan.policy_state.incidents = {other: each for other, each in plan.policy_state.incidents.items() if other != kind}


def _update(plan: Plan, kind: Kind, incident: Incident) -> None:
    plan.policy_state.incidents = plan.policy_state.incidents | {kind: incident}
