"""Incidents: one alert, reminders until `ack` or recovery, escalation, and one all-clear."""

from dataclasses import replace

from marvin_watch.base.times import SECOND, span
from marvin_watch.policy.launching import Outlook
from marvin_watch.policy.ledger import Audience, Incident
from marvin_watch.policy.plan import Plan
from marvin_watch.policy.verdict import State

# The shortest absence that is news: Syncthing leaves a gap when it replaces a file.
MOMENT = SECOND
_FLAPS = 3
_BLIND_NEXT = "Nothing is launched until the channel can be read again."


def follow(plan: Plan, outlook: Outlook) -> None:
    _follow_sight(plan)
    if plan.verdict.state is not State.BLIND:
        _follow_holder(plan, outlook)


def _follow_sight(plan: Plan) -> None:
    headline, reason = "the channel cannot be read", plan.verdict.reason
    if plan.verdict.state is not State.BLIND:
        _recover(plan, State.BLIND, "the channel can be read again")
    elif plan.due(plan.ledger.since + max(plan.settings.watch.settle, MOMENT)):
        _raise(plan, State.BLIND, f"blind:{plan.evidence.me}:{plan.now}", headline, reason, _BLIND_NEXT)
        _remind(plan, State.BLIND, headline, _BLIND_NEXT)


def _follow_holder(plan: Plan, outlook: Outlook) -> None:
    ledger, state, holder = plan.ledger, plan.verdict.state, plan.evidence.situation.holder
    incident = ledger.incidents.get(State.GONE)
    if holder is None:
        return
    headline = f"{holder.lease.agent} is gone"
    if state is State.GONE:
        if not ledger.paused:
            # A peer's successor that failed belongs to the incident that the peer has open.
            shared = (
                key.partition("#")[0]
                for peer in plan.peers
                if peer.launched == holder.lease.term and not holder.heard_by
                for key in peer.incidents
                if key.startswith("gone:")
            )
            key = next(shared, f"gone:{holder.episode}")
            if _raise(plan, State.GONE, key, headline, with_last_failure(plan), outlook.words):
                _mark_told(plan, outlook)
    elif incident:
        spoke = holder.heard_by is not None and holder.heard > incident.opened and not holder.lease.death
        if plan.just_confirmed or spoke or incident.recovered:
            ledger.failures = ()
            _recover(plan, State.GONE, f"{holder.lease.agent} is at work")
        elif state in (State.IDLE, State.RELEASED) and not (
            outlook.coming or outlook.obstacle or ledger.run or plan.settling
        ):
            _recover(plan, State.GONE, "no work is waiting any more")
    if not ledger.paused and not plan.settling:
        _remind(plan, State.GONE, "no orchestrator is at work", outlook.words)


def with_last_failure(plan: Plan) -> str:
    """The verdict's reason, with the particulars if it was our own successor that failed."""
    holder, last_run, failures = plan.evidence.situation.holder, plan.ledger.last_run, plan.ledger.failures
    if failures and holder and holder.lease.death and last_run and last_run[0] == holder.lease.term:
        return f"Successor {failures[-1].successor}: {failures[-1].why}."
    return plan.verdict.reason


def obstacle_key(plan: Plan, outlook: Outlook) -> str:
    incident, holder = plan.ledger.incidents.get(State.GONE), plan.evidence.situation.holder
    return f"{outlook.obstacle}:{incident.key if incident else holder and holder.episode}"


def _mark_told(plan: Plan, outlook: Outlook) -> None:
    # Only if this very alert is sure to go out, and not another watcher's in its place.
    if outlook.obstacle and (outlook.obstacle == "alone" or not plan.wait_for_turn(trusted_only=True)):
        plan.first_time(obstacle_key(plan, outlook))


def _raise(plan: Plan, kind: State, key: str, headline: str, reason: str, next_step: str) -> bool:
    """Open the incident if it is not open. True if that alerted."""
    ledger = plan.ledger
    if incident := ledger.incidents.get(kind):
        if incident.recovered:
            _update(plan, kind, replace(incident, recovered=None, relapses=incident.relapses + 1))
        return False
    window = max(plan.settings.alerts.remind_every, 6 * plan.settings.watch.quiet_after)
    ledger.recent = ledger.recent | {
        kind: (*(at for at in ledger.recent.get(kind, ()) if at > plan.now - window), plan.now)
    }
    if _is_flapping(plan, kind):
        next_step += f" This keeps happening, so the all-clear will wait for {span(_calm(plan))} without trouble."
    _update(plan, kind, Incident(key, plan.now))
    plan.tell(kind, key, headline, reason, next_step, local=kind is State.BLIND)
    return True


def _remind(plan: Plan, kind: State, headline: str, next_step: str) -> None:
    incident, alerts = plan.ledger.incidents.get(kind), plan.settings.alerts
    if not incident or incident.recovered or incident.ack_key in plan.evidence.acked:
        return
    headline = f"{headline}, for {span(plan.now - incident.opened)} now"
    reason, next_step = plan.verdict.reason, f"{next_step} `marvin-watch ack` stops these reminders.".strip()
    local = kind is State.BLIND
    if plan.due(incident.opened + (incident.reminders + 1) * alerts.remind_every):
        # Numbered by the clock, so that every watcher means the same reminder.
        incident = replace(incident, reminders=(plan.now - incident.opened) // alerts.remind_every)
        key = f"{incident.key}:reminder {incident.reminders}"
        plan.tell("reminder", key, headline, reason, next_step, local=local, audience=_audience(incident))
        plan.due(incident.opened + (incident.reminders + 1) * alerts.remind_every)
    if alerts.escalate_urls and not incident.escalated and plan.due(incident.opened + alerts.escalate_after):
        incident = replace(incident, escalated=True)
        key = f"{incident.key}:escalation"
        plan.tell("escalation", key, headline, reason, next_step, local=local, audience=Audience.ESCALATION)
    _update(plan, kind, incident)


def _recover(plan: Plan, kind: State, news: str) -> None:
    if not (incident := plan.ledger.incidents.get(kind)):
        return
    recovered = incident.recovered or plan.now
    # Holding back the all-clear, and not the alert, means that the human's last word is never a false comfort.
    if _is_flapping(plan, kind) and not plan.due(recovered + _calm(plan)):
        _update(plan, kind, replace(incident, recovered=recovered))
        return
    plan.ledger.incidents = {other: open_ for other, open_ in plan.ledger.incidents.items() if other != kind}
    reason = f"Recovered {span(recovered - incident.opened)} after the alert. {plan.verdict.reason}"
    key = f"{incident.key}:all-clear"
    plan.tell("all-clear", key, f"all clear, {news}", reason, local=kind is State.BLIND, audience=_audience(incident))


def _is_flapping(plan: Plan, kind: State) -> bool:
    return len(plan.ledger.recent.get(kind, ())) >= _FLAPS


def _calm(plan: Plan) -> int:
    return 2 * plan.settings.watch.quiet_after + plan.settings.watch.grace


def _audience(incident: Incident) -> Audience:
    return Audience.BOTH if incident.escalated else Audience.USUAL


def _update(plan: Plan, kind: State, incident: Incident) -> None:
    plan.ledger.incidents = plan.ledger.incidents | {kind: incident}
