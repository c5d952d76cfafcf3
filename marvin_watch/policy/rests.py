"""Who is resting. A failure rests one successor in one place, and a limit rests its account everywhere."""

from collections.abc import Callable
from dataclasses import replace

from marvin_watch.base.account import Account, account_in
from marvin_watch.base.death import Cause, Death
from marvin_watch.base.times import HOUR
from marvin_watch.policy.budget import LONGEST_LIMIT, Budget, Rest
from marvin_watch.policy.plan import Plan

_REST_IF_RESET_UNKNOWN = HOUR
_LONGEST_BACKOFF = HOUR
_THE_ACCOUNTS = (Cause.USAGE_LIMIT, Cause.THROTTLED, Cause.AUTH)


def rest_of(plan: Plan, successor: str) -> Rest | None:
    """Its latest rest, which may be over: its own, or that of its account and model."""
    user = _account_of(plan, successor)
    limits = [rest for rest in plan.budget.rests if not rest.successor and not rest.ended and rest.is_on(user)]
    return max(filter(None, [_own_rest(plan, successor), *limits]), key=lambda rest: rest.until, default=None)


def follow(plan: Plan) -> None:
    """Take up the limit in the holder's release, and end each rest that work on its account has overtaken."""
    policy_state, evidence, holder = plan.policy_state, plan.evidence, plan.evidence.situation.holder
    policy_state.vendors = evidence.vendors
    # Our own run's limit was noted with its end, when more was known.
    death = holder.lease.death if holder and holder.trusted and not policy_state.last_ran(holder.lease.term) else None
    if holder and holder.released is not None and death:
        _note_limit(plan, death, holder.released)
    if evidence.at_work and plan.due(evidence.at_work[1]):
        worker, at = evidence.at_work
        plan.budget = _ended(plan.budget, lambda rest: _is_disproved_by(worker, rest), at)


def wake(plan: Plan, successor: str) -> None:
    plan.budget = woken(plan.budget, plan.evidence.place.project, successor, _account_of(plan, successor), plan.now)


def woken(budget: Budget, project: str, successor: str, user: Account | None, at: int) -> Budget:
    """Without its rests in any of the project's worktrees, or those of its account in any project."""

    def is_meant(rest: Rest) -> bool:
        is_own = (rest.place.project, rest.successor) == (project, successor)
        return is_own or (rest.cause in _THE_ACCOUNTS and rest.is_on(user))

    return _ended(budget, is_meant, at)


def note_failure(plan: Plan, successor: str, death: Death, printed: int | None = None) -> None:
    before, at, backoff = _own_rest(plan, successor), printed or plan.now, plan.settings.launch.backoff
    strikes = (before.strikes if before else 0) + 1
    until = plan.now + min(backoff << min(strikes - 1, 40), max(backoff, _LONGEST_BACKOFF))
    user = _account_of(plan, successor)
    _note_limit(plan, death, at)
    # A limit that rests its account is not also its own: the config may give it another account.
    if death.cause is Cause.USAGE_LIMIT and not (user and death.spent and death.spent.covers(user)):
        until = max(until, _limit_ends(plan, death.until, at))
    rest = Rest(until, death.cause, at, str(user or ""), successor, plan.evidence.place, strikes)
    plan.budget = plan.budget.with_rest(rest)


def leave_to_human(plan: Plan, successor: str, resets_at: int | None) -> None:
    """Its account is past `max_allowance`."""
    rest = Rest(_limit_ends(plan, resets_at, plan.now), Cause.USAGE_LIMIT, plan.now)
    if user := _account_of(plan, successor):
        rest = replace(rest, account=str(user._replace(model=None)), for_human=True)
    else:
        rest = replace(rest, successor=successor, place=plan.evidence.place)
    plan.budget = plan.budget.with_rest(rest)


def forgive(plan: Plan, successor: str) -> None:
    if rest := _own_rest(plan, successor):
        plan.budget = plan.budget.with_rest(rest.ended_at(plan.now))


def is_told_elsewhere(plan: Plan, *, launching: bool) -> bool:
    """Whether another worktree has told of the limit that the holder met. Once it is over, only a launch excuses us."""
    limit, place = _limit_met(plan), plan.evidence.place
    if limit is None or place in limit.told or not any(other.project == place.project for other in limit.told):
        return False
    plan.wake(limit.until)
    return launching or not plan.due(limit.until)


def mark_told(plan: Plan) -> None:
    limit, place = _limit_met(plan), plan.evidence.place
    if limit and place not in limit.told:
        plan.budget = plan.budget.with_rest(replace(limit, told=(*limit.told, place)))


def _limit_met(plan: Plan) -> Rest | None:
    holder = plan.evidence.situation.holder
    death = holder.lease.death if holder and holder.trusted else None
    if not death or death.cause is not Cause.USAGE_LIMIT or not death.spent:
        return None
    return plan.budget.rest_like(Rest(0, death.cause, account=str(death.spent)))


def _account_of(plan: Plan, successor: str) -> Account | None:
    return account_in(plan.evidence.vendors.get(successor, ""))


def _own_rest(plan: Plan, successor: str) -> Rest | None:
    own = (rest for rest in plan.budget.rests if (rest.place, rest.successor) == (plan.evidence.place, successor))
    return next((rest for rest in own if not rest.ended), None)


def _note_limit(plan: Plan, death: Death, at: int) -> None:
    if death.cause is not Cause.USAGE_LIMIT or not death.spent:
        return
    limit = Rest(_limit_ends(plan, death.until, at), death.cause, at, str(death.spent))
    before = plan.budget.rest_like(limit)
    # The latest word stands, for it may be that of a shorter limit after a longer one was lifted.
    if (before is None or at > before.since) and limit.until > plan.now - LONGEST_LIMIT:
        told = before.told if before and before.until > at else ()
        plan.budget = plan.budget.with_rest(replace(limit, told=told))


def _limit_ends(plan: Plan, resets_at: int | None, at: int) -> int:
    if resets_at is None:
        return at + _REST_IF_RESET_UNKNOWN
    return min(max(resets_at, at), at + LONGEST_LIMIT) + plan.settings.launch.reset_margin


def _is_disproved_by(worker: Account, rest: Rest) -> bool:
    """Its work says nothing of a successor that crashed, or of a model that it may not be using."""
    if rest.for_human or rest.cause not in _THE_ACCOUNTS:
        return False
    return rest.is_on(worker._replace(model=None if rest.successor else worker.model or "?"))


def _ended(budget: Budget, is_meant: Callable[[Rest], bool], at: int) -> Budget:
    """Only those that began before `at`, so that old news never ends a new rest."""
    for rest in budget.rests:
        if not rest.ended and rest.since < at and is_meant(rest):
            budget = budget.with_rest(rest.ended_at(at))
    return budget
