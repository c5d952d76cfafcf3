"""What is added to an alert as it goes out: how loud it is, and what an answer to it is about."""

from dataclasses import replace

from marvin_watch.base.death import Cause
from marvin_watch.memory.tasks import Turn
from marvin_watch.policy import spending
from marvin_watch.policy.launching import LaunchDecision, is_by_hand
from marvin_watch.policy.plan import Plan
from marvin_watch.policy.state import Alert, Kind, PolicyState, Priority
from marvin_watch.policy.verdict import State, has_next

_BY_WHAT_FOLLOWS = (Kind.GONE, Kind.RELEASED, Kind.IDLE, Kind.EXHAUSTED, Kind.LAUNCH_FAILED)
_PASSING = (Cause.USAGE_LIMIT, Cause.THROTTLED)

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


# How loud an alert is: urgent when the work stands and only the human can move it, quiet when it carries on.


def rank(plan: Plan, decision: LaunchDecision) -> None:
    """By how things stand as it goes out, since an alert may have waited for its turn."""
    plan.alerts = [replace(alert, priority=_priority(plan, decision, alert)) for alert in plan.alerts]


def _priority(plan: Plan, decision: LaunchDecision, alert: Alert) -> Priority:
    if alert.priority is Priority.URGENT:  # Its rule knew more than how things stand.
        return Priority.URGENT
    if alert.kind is Kind.QUESTION:  # A holder may well carry on with other work meanwhile.
        task = plan.evidence.tasks.open
        in_turn = task is not None and task.turn is Turn.WORKING
        at_work = plan.verdict.state is State.STARTING or decision.coming or plan.policy_state.run or in_turn
        return Priority.NORMAL if at_work else Priority.URGENT
    if alert.kind is Kind.REMINDER:
        return Priority.NORMAL if decision.coming or _passes(plan, decision) else Priority.URGENT
    if alert.kind in _BY_WHAT_FOLLOWS or (alert.kind is Kind.FINISHED and plan.verdict.owed):
        return _by_what_follows(plan, decision)
    return alert.kind.priority


def _by_what_follows(plan: Plan, decision: LaunchDecision) -> Priority:
    holder, state = plan.holder, plan.verdict.state
    if holder is None or state not in (State.GONE, State.RELEASED, State.IDLE):
        return Priority.URGENT if state is State.BLIND else Priority.QUIET
    if is_by_hand(holder):
        return Priority.NORMAL  # The human is there.
    if decision.coming:  # A delay is the human's time to say no, so they have to hear of it.
        return Priority.NORMAL if plan.settings.launch.delay else Priority.QUIET
    for_nothing = plan.clean_end and not plan.clean_end.progress
    more = state is State.RELEASED and has_next(plan.evidence) and not plan.evidence.workload.unfinished
    stands = state is State.GONE or plan.verdict.owed or decision.obstacle or for_nothing or more
    return Priority.URGENT if stands and not _passes(plan, decision) else Priority.NORMAL


def _passes(plan: Plan, decision: LaunchDecision) -> bool:
    """What holds up the launch is a wait for a known time, and no fault that the next try would meet again."""
    if decision.until is None or not decision.is_resting:
        return decision.obstacle in ("hours", "set aside")
    resting = (spending.rest_of(plan, successor.name) for successor in plan.settings.successor)
    return any(rest and rest.cause in _PASSING for rest in resting)


# What an alert is about, so that an answer to it cannot touch what came later: an incident, or else a term.


def add_answers(plan: Plan) -> None:
    """An occasion lives on in the runs that follow from it, until the next death."""
    if not plan.settings.alerts.reply_url:
        return
    policy_state, holder = plan.policy_state, plan.holder
    term, incidents = holder.lease.term if holder else "", _open_incidents(policy_state)
    died_anew = Kind.GONE in incidents and incidents[Kind.GONE] not in policy_state.occasions
    goes_on = (policy_state.run or policy_state.wanted or plan.evidence.blind) and not died_anew
    earlier = policy_state.occasions[-_KEPT:] if goes_on else ()
    policy_state.occasions = tuple(dict.fromkeys(filter(None, (*earlier, *incidents.values(), term))))
    plan.alerts = [_with_answers(alert, incidents, term) for alert in plan.alerts]


def standing(policy_state: PolicyState, answer: str) -> tuple[str, ...]:
    """The occasions for which this answer still means something."""
    return tuple(_open_incidents(policy_state).values()) if answer == "ack" else policy_state.occasions


def _with_answers(alert: Alert, incidents: dict[str, str], term: str) -> Alert:
    about = alert.key.partition(":")[0]
    incident = incidents.get(about if about in (Kind.BLIND, Kind.WAITING) else Kind.GONE)
    if incident and alert.kind in _OF_AN_INCIDENT:
        return replace(alert, occasion=incident, answers=("ack", "pause", "stop"))
    return replace(alert, occasion=term, answers=("pause", "stop")) if term and alert.kind not in _UNANSWERED else alert


def _open_incidents(policy_state: PolicyState) -> dict[str, str]:
    return {kind: incident.ack_key for kind, incident in policy_state.incidents.items() if not incident.recovered}
