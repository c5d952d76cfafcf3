"""What an alert is about, so that an answer to it cannot touch what came later: an incident, or else a term."""

from dataclasses import replace

from marvin_watch.policy.alerts import Kind
from marvin_watch.policy.plan import Plan
from marvin_watch.policy.state import Alert, PolicyState

_OF_AN_INCIDENT = (
    Kind.GONE,
    Kind.BLIND,
    Kind.WAITING,
    Kind.REMINDER,
    Kind.ESCALATION,
    Kind.EXHAUSTED,
    Kind.LAUNCH_FAILED,
)
_UNANSWERED = (Kind.FINISHED, Kind.FAULT)
_KEPT = 60


def follow(plan: Plan) -> None:
    """An occasion lives on in the runs that follow from it, until the next death."""
    if not plan.settings.alerts.reply_url:
        return
    policy_state, holder = plan.policy_state, plan.evidence.situation.holder
    term, incidents = holder.lease.term if holder else "", _open_incidents(policy_state)
    died_anew = Kind.GONE in incidents and incidents[Kind.GONE] not in policy_state.occasions
    earlier = (
        policy_state.occasions
        if (policy_state.run or policy_state.wanted or plan.evidence.blind) and not died_anew
        else ()
    )
    policy_state.occasions = tuple(dict.fromkeys(filter(None, (*earlier[-_KEPT:], *incidents.values(), term))))
    plan.alerts = [_with_answers(alert, incidents, term) for alert in plan.alerts]


def standing(policy_state: PolicyState, answer: str) -> tuple[str, ...]:
    """The occasions for which this answer still means something."""
    return tuple(_open_incidents(policy_state).values()) if answer == "ack" else policy_state.occasions


def _with_answers(alert: Alert, incidents: dict[str, str], term: str) -> Alert:
    incident = incidents.get(next(filter(alert.key.startswith, (Kind.BLIND, Kind.WAITING)), Kind.GONE))
    if incident and alert.kind in _OF_AN_INCIDENT:
        return replace(alert, occasion=incident, answers=("ack", "pause", "stop"))
    return replace(alert, occasion=term, answers=("pause", "stop")) if term and alert.kind not in _UNANSWERED else alert


def _open_incidents(policy_state: PolicyState) -> dict[str, str]:
    return {kind: incident.ack_key for kind, incident in policy_state.incidents.items() if not incident.recovered}
