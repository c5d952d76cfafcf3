"""What the human is told once, with no reminders and no all-clear."""

from marvin_watch.base.times import format_duration
from marvin_watch.memory.situation import Holder
from marvin_watch.policy.alerts import Kind
from marvin_watch.policy.incidents import MOMENT, obstacle_key
from marvin_watch.policy.launching import LaunchDecision
from marvin_watch.policy.plan import Plan
from marvin_watch.policy.verdict import State

# Of one kind within `remind_every`. A further one waits, and is given then if it still holds.
_MOST_OF_A_KIND = 3
_PROBLEMS_NAMED = 3


def give(plan: Plan, decision: LaunchDecision) -> None:
    evidence, state, holder = plan.evidence, plan.verdict.state, plan.evidence.situation.holder
    if evidence.fault:
        next_step = "Alerts still go out. Nothing is launched until it is mended."
        _once(plan, Kind.FAULT, evidence.fault, "the watcher cannot keep its state", evidence.fault, next_step)
    else:
        plan.forget("fault:")
    if state is State.BLIND:
        return
    _of_problems(plan)
    if holder:
        _of_intruders(plan, holder)
    if plan.ledger.paused or plan.settling:
        return
    _of_approvals(plan)
    if holder:
        _of_silence(plan, holder, decision)
        _of_launches(plan, decision)
    else:
        at = plan.ledger.since + plan.settings.watch.quiet_after
        next_step = "Start an orchestrator and have it run `marvin-watch brief`."
        _once(plan, Kind.VACANT, "", "nobody holds Marvin", plan.verdict.reason, next_step, at)


def _of_silence(plan: Plan, holder: Holder, decision: LaunchDecision) -> None:
    verdict, agent = plan.verdict, holder.lease.agent
    if verdict.state is State.IDLE:
        _once(plan, Kind.IDLE, holder.episode, f"{agent} is idle", verdict.reason, decision.words)
    elif verdict.state is State.RELEASED and not plan.ledger.run and decision.obstacle in (None, "fault"):
        assert holder.released is not None
        # A launch that follows a release is routine, unless the human has asked for time to stop it.
        if not decision.coming or plan.settings.launch.delay:
            at = 0 if verdict.owed else holder.released + plan.settings.watch.quiet_after
            key = f"{holder.episode}:{'owed' if verdict.owed else 'quiet'}"
            _once(plan, Kind.RELEASED, key, f"{agent} released Marvin", verdict.reason, decision.words, at)
    elif verdict.state in (State.ALIVE, State.LATE) and holder.is_live(plan.now):
        page = plan.evidence.situation.page
        key = f"{holder.lease.term}:{page and page.claimed_date}"
        age = format_duration(max(plan.now - holder.stale_at, 0) + plan.settings.watch.stale_after)
        reason = f"{agent} is alive but has not written its brief for {age}. A successor would start from old news."
        next_step = "Ask it to run `marvin-watch brief`."
        _once(plan, Kind.STALE, key, "the brief is stale", reason, next_step, holder.stale_at)


def _of_approvals(plan: Plan) -> None:
    """One alert for the newest, since every alert lists all that wait on the human."""
    if approvals := plan.evidence.situation.approvals:
        newest, at = approvals[-1], approvals[0].since + plan.settings.watch.grace
        reason, next_step = f"No orchestrator can help: {newest}.", "Review it with `ferry`, as the master."
        _once(plan, Kind.APPROVAL, f"{newest.task}:{newest.revision}", "a result waits for you", reason, next_step, at)


def _of_launches(plan: Plan, decision: LaunchDecision) -> None:
    ledger, incident = plan.ledger, plan.ledger.incidents.get(Kind.GONE)
    failure = ledger.failures[-1] if ledger.failures else None
    # A successor that cannot even start needs mending, whether or not the next one takes over.
    broken = failure and failure.needs_mending and incident and f"{failure.successor}:{incident.key}"
    reason, key = f"Successor {failure}." if failure else plan.verdict.reason, obstacle_key(plan, decision)
    if decision.obstacle not in (None, "fault") and decision.my_turn and key not in ledger.told:
        plan.remember(key)
        plan.remember(broken or key)
        plan.tell(Kind.EXHAUSTED, key, "no successor can be launched", reason, decision.words)
    if failure and broken and plan.verdict.state is State.GONE and broken not in ledger.told:
        plan.remember(broken)
        plan.tell(Kind.LAUNCH_FAILED, broken, f"successor {failure.successor} failed", reason, decision.words)


def _of_intruders(plan: Plan, holder: Holder) -> None:
    agent, rival = holder.lease.agent, plan.evidence.situation.rival
    if not holder.trusted and holder.is_live(plan.now):
        reason = f"{agent} joined the roster after this machine was set up. Its text is withheld from every handoff."
        next_step = f"If you know it, check its fingerprint and run `marvin-watch trust {agent}`."
        _once(plan, Kind.UNTRUSTED, holder.lease.term, f"{agent} took Marvin", reason, next_step)
    if rival and plan.verdict.state is State.CONTESTED:
        next_step = f"Check that only one of {agent} and {rival.agent} is running."
        key = f"contested:{holder.lease.term}:{rival.agent}"
        plan.wake(room_at := _room_at(plan, Kind.CONTESTED))
        if key not in plan.ledger.told and plan.due(room_at):
            plan.remember(key)
            # A contest can end and come again within one term, but only after a quiet window.
            # Watchers may first see it by different records, so the half windows on either side mean the same.
            half = 2 * rival.signed // plan.settings.watch.quiet_after
            key, also = f"{key}:{half}", (f"{key}:{half - 1}", f"{key}:{half + 1}")
            _tell(plan, Kind.CONTESTED, key, "two orchestrators may be at work", plan.verdict.reason, next_step, also)
    elif not rival:
        plan.forget("contested:")


def _of_problems(plan: Plan) -> None:
    """A problem has to last: a page can arrive before its author's key does."""
    ledger, watch = plan.ledger, plan.settings.watch
    ledger.problems = {problem: ledger.problems.get(problem, plan.now) for problem in plan.evidence.problems}
    lasts = max(min(watch.sync_delay, watch.settle), MOMENT)
    room_at = _room_at(plan, Kind.TAMPERED)
    untold = {problem: max(since + lasts, room_at) for problem, since in ledger.problems.items() if since is not None}
    plan.wake(*untold.values())
    if ripe := [problem for problem, at in untold.items() if plan.due(at)]:
        ledger.problems = ledger.problems | dict.fromkeys(ripe)
        more = f"; and {len(ripe) - _PROBLEMS_NAMED} more" if len(ripe) > _PROBLEMS_NAMED else ""
        reason = "; ".join(ripe[:_PROBLEMS_NAMED]) + more + "."
        next_step = "None of it reaches a prompt. Check who can write to the folder; a new brief mends a page."
        _tell(plan, Kind.TAMPERED, f"tampered:{plan.now}", "a record was tampered with or damaged", reason, next_step)


def _once(plan: Plan, kind: Kind, key: str, headline: str, reason: str, next_step: str, at: int = 0) -> None:
    """Say it when `at` has come and there is room."""
    key, at = f"{kind}:{key}", max(at, _room_at(plan, kind))
    if key not in plan.ledger.told:
        plan.wake(at)
        if plan.due(at):
            plan.remember(key)
            _tell(plan, kind, key, headline, reason, next_step)


def _room_at(plan: Plan, kind: Kind) -> int:
    recent = plan.ledger.recent.get(kind, ())
    return recent[0] + plan.settings.alerts.remind_every if len(recent) >= _MOST_OF_A_KIND else 0


def _tell(plan: Plan, kind: Kind, key: str, headline: str, reason: str, then: str, also: tuple[str, ...] = ()) -> None:
    recent = plan.ledger.recent
    plan.ledger.recent = recent | {kind: (*recent.get(kind, ()), plan.now)[-_MOST_OF_A_KIND:]}
    plan.tell(kind, key, headline, reason, then, also=also)
