"""What holds a launch back: the caps on launches, money and tokens, and the successors that rest."""

from collections.abc import Callable
from dataclasses import replace

from marvin_watch.base.death import Account, Cause, Death, account_in
from marvin_watch.base.times import DAY, HOUR
from marvin_watch.base.usage import DOLLAR_DIGITS, Cap, Spent, Usage, Window, format_amount, most_of, sum_of
from marvin_watch.policy.budget import LONGEST_LIMIT, Bill, Budget, Rest
from marvin_watch.policy.plan import Plan
from marvin_watch.policy.state import Run

_REST_IF_RESET_UNKNOWN = HOUR
_LONGEST_BACKOFF = HOUR
_THE_ACCOUNTS = (Cause.USAGE_LIMIT, Cause.THROTTLED, Cause.AUTH)


# The caps on launches, money, tokens and allowance. Each run has a bill, which counts until a day after it last grew.
#
# Launches are counted for the project. Money and tokens are counted for the project, and again over all the user's.


def bill_of(plan: Plan, run: Run) -> Bill:
    return plan.budget.bill_of(plan.evidence.place, run.id)


def reserve(plan: Plan, run: Run) -> float | None:
    """Count the launch as of now, and set aside the dollars that its CLI will allow it. Returns the dollars left."""
    bill, own_cap = bill_of(plan, run), plan.evidence.own_caps.get(run.successor, 0)
    others = [other for other in _standing(plan) if other != bill]
    caps = [cap for cap in caps_on(plan, run.successor) if cap.measure == "dollars"]
    left = min((_free(plan, others, cap) for cap in caps), default=None)
    allowed = max(bill.allowed, own_cap if left is None else min(own_cap, left))
    by_key = run.successor in plan.evidence.by_key
    bill = replace(bill, launched=plan.now, by_key=by_key, allowed=allowed, open_until=plan.now + DAY)
    plan.budget = plan.budget.with_bill(bill)
    return left


def refund(plan: Plan, run: Run) -> None:
    """For a launch that started no process."""
    plan.budget = plan.budget.with_bill(Bill(plan.evidence.place, run.id))


def book(plan: Plan, run: Run) -> None:
    """Bring the run's bill up to what it has reported. A bill never shrinks, whatever becomes of the log."""
    before, process = bill_of(plan, run), plan.evidence.process
    if run.last_note is not None:
        return
    bill = before
    if process.started:
        dollars, tokens = most_of(before.spent, process.usage.spent)
        bill = replace(before, dollars=dollars, tokens=tokens)
        if process.ending and (run.confirmed or process.usage.worked):
            bill = _with_unreported(plan, bill, process.usage)
        if not before.at:
            bill = replace(bill, at=plan.now, by_key=run.successor in plan.evidence.by_key)
        elif bill != before:
            bill = replace(bill, at=plan.now)
    if process.ending:
        bill = replace(bill, open_until=0)
    elif bill.open_until < plan.now + DAY - HOUR:
        bill = replace(bill, open_until=plan.now + DAY)
    plan.wake(bill.open_until - HOUR)
    plan.budget = plan.budget.with_bill(bill)


def close_lost_bills(plan: Plan) -> None:
    """Of runs that the policy state has lost. Nobody will read their figures, so what was set aside counts as spent."""
    run = plan.policy_state.run
    for bill in plan.budget.bills:
        if bill.place == plan.evidence.place and bill.open_until and not (run and run.id == bill.run):
            unseen = bill.set_aside("dollars", plan.now) if bill.at else 0
            assumed = {"dollars": unseen} if unseen else bill.assumed
            plan.budget = plan.budget.with_bill(replace(bill, assumed=assumed, open_until=0))


def allows_launches(plan: Plan) -> bool:
    return plan.settings.launch.has_budget and all(cap.amount for cap in all_caps(plan))


def launches_free_at(plan: Plan) -> int:
    """When the next launch fits the project's count, which must allow some."""
    launch, project = plan.settings.launch, plan.evidence.place.project
    launches = sorted(bill.launched for bill in plan.budget.bills if bill.launched and bill.place.project == project)
    windows = ((launch.max_per_hour, HOUR), (launch.max_per_day, DAY))
    return max((launches[-most] + window for most, window in windows if len(launches) >= most), default=0)


def all_caps(plan: Plan) -> list[Cap]:
    """The project's, then the user's. A default of the user's never lowers what the project has set."""
    own = {cap.measure: cap for cap in plan.settings.caps}
    caps = list(own.values())
    for cap in plan.evidence.user_caps:
        if not cap.is_default:
            caps.append(cap._replace(for_all=True))
        elif cap.measure in own:
            caps.append(cap._replace(for_all=True, amount=max(cap.amount, own[cap.measure].amount)))
    return caps


def caps_on(plan: Plan, successor: str) -> list[Cap]:
    return [cap for cap in all_caps(plan) if cap.counts(successor in plan.evidence.by_key)]


def reached(plan: Plan, caps: list[Cap]) -> list[Cap]:
    """Those that are spent. The default for the sum rises with the project's cap, so it is not named beside it."""
    spent = [cap for cap in caps if _left(plan, _standing(plan), cap) <= 0]
    own = [cap.measure for cap in spent if not cap.for_all]
    return [cap for cap in spent if not (cap.for_all and cap.is_default and cap.measure in own)]


def caps_reached(plan: Plan, successor: str) -> list[Cap]:
    return reached(plan, caps_on(plan, successor))


def caps_taken(plan: Plan, successor: str, run: Run | None = None) -> list[Cap]:
    """Those of which all is spent, or else set aside for other runs than `run`."""
    bills = [replace(bill, allowed=0) if run and bill == bill_of(plan, run) else bill for bill in _standing(plan)]
    return caps_reached(plan, successor) or [cap for cap in caps_on(plan, successor) if _free(plan, bills, cap) <= 0]


def caps_passed(plan: Plan, run: Run) -> list[Cap]:
    """Those that stop a run at work. What is set aside for others stops only one that spends beyond its own share."""
    bill = bill_of(plan, run)
    if (bill.dollars or 0) > bill.allowed:
        return caps_taken(plan, run.successor, run)
    return caps_reached(plan, run.successor)


def frees_at(plan: Plan, successor: str) -> int:
    """When something is left of each of its caps, of which none may be zero."""
    bills, at = sorted(_standing(plan), key=lambda bill: bill.at), 0
    while bills and any(_left(plan, bills, cap) <= 0 for cap in caps_on(plan, successor)):
        at = bills.pop(0).at + DAY
    # The bill of a run that is still at work stands, however old its figures are.
    return at if not at or at > plan.now else plan.now + HOUR


def todays_bills(plan: Plan, *, for_all: bool = False) -> list[Bill]:
    """Of the runs that have started."""
    project = plan.evidence.place.project
    return [bill for bill in _standing(plan) if bill.at and (for_all or bill.place.project == project)]


def spent_today(plan: Plan, *, for_all: bool = False) -> Spent:
    """What the runs of the last 24 hours reported. With no run it is nothing, which is known."""
    bills = todays_bills(plan, for_all=for_all)
    return sum_of(bill.spent for bill in bills) if bills else Spent(0.0, 0)


def in_words(plan: Plan, caps: list[Cap], *, for_all: bool = False) -> dict[str, str]:
    """For each measure: "$3.10 of $10.00, and up to $5.00 unreported"."""
    bills, words = todays_bills(plan, for_all=for_all), {}
    for measure, amount in spent_today(plan, for_all=for_all)._asdict().items():
        said = f"no {measure} reported" if amount is None else format_amount(measure, amount)
        if amount is not None and any(getattr(bill.spent, measure) is None for bill in bills):
            said = f"at least {said}"
        for cap in (cap for cap in caps if (cap.measure, cap.for_all) == (measure, for_all)):
            counted = [bill for bill in bills if cap.counts(bill.by_key)]
            if len(counted) == len(bills):
                said += f" of {format_amount(measure, cap.amount).removesuffix(' tokens')}"
            elif counted:
                by_key = sum(bill.dollars or 0 for bill in counted)
                said += f", with {format_amount(measure, by_key)} of {format_amount(measure, cap.amount)} by API key"
            if assumed := sum(bill.assumed.get(measure, 0) for bill in counted):
                said += f", and up to {format_amount(measure, assumed)} unreported"
        words[measure] = said
    return words


def amounts_in_words(plan: Plan, caps: list[Cap]) -> str:
    amounts = [(cap, in_words(plan, caps, for_all=cap.for_all)[cap.measure]) for cap in caps]
    return "; ".join(f"in all your projects, {amount}" if cap.for_all else amount for cap, amount in amounts)


def keys_in_words(caps: list[Cap]) -> str:
    """What to raise."""
    tables = {False: "under [launch]", True: "under [launch] in your user config"}
    return " and ".join(f"`{cap.key}` {tables[cap.for_all]}" for cap in caps)


def overdrawn_window(plan: Plan) -> Window | None:
    """Of the run's windows that are past `max_allowance`, the last to reset."""
    most, windows = plan.settings.launch.max_allowance, plan.evidence.process.usage.windows
    over = [each for each in windows if most and each.percent > most and not plan.due(each.resets_at or plan.now + 1)]
    return max(over, key=lambda window: window.resets_at or 0, default=None)


def _standing(plan: Plan) -> list[Bill]:
    return [bill for bill in plan.budget.bills if bill.stands(plan.now)]


def _under(plan: Plan, bills: list[Bill], cap: Cap) -> list[Bill]:
    project = plan.evidence.place.project
    return [bill for bill in bills if cap.counts(bill.by_key) and (cap.for_all or bill.place.project == project)]


def _left(plan: Plan, bills: list[Bill], cap: Cap) -> float:
    return round(cap.amount - sum(bill.counted(cap.measure) for bill in _under(plan, bills, cap)), DOLLAR_DIGITS)


def _free(plan: Plan, bills: list[Bill], cap: Cap) -> float:
    """What is left, and not set aside."""
    set_aside = sum(bill.set_aside(cap.measure, plan.now) for bill in _under(plan, bills, cap))
    return round(_left(plan, bills, cap) - set_aside, DOLLAR_DIGITS)


def _with_unreported(plan: Plan, bill: Bill, usage: Usage) -> Bill:
    """A run that ended without its report counts as having spent all that it was allowed."""
    others = [other for other in _standing(plan) if (other.place, other.run) != (bill.place, bill.run)]
    assumed = {}
    for measure in usage.unreported:
        # Under a default, one lost report must not use up the day.
        caps = [cap for cap in all_caps(plan) if cap.measure == measure and not cap.is_default]
        allowed = min((_free(plan, others, cap) for cap in caps), default=0)
        if measure == "dollars" and usage.own_cap is not None:
            allowed = usage.own_cap
        if allowed > (reported := getattr(bill, measure) or 0):
            assumed[measure] = allowed - reported
    return replace(bill, assumed=assumed)


# Who is resting. A failure rests one successor in one place, and a limit rests its account everywhere.


def rest_of(plan: Plan, successor: str) -> Rest | None:
    """Its latest rest, which may be over: its own, or that of its account and model."""
    user = _account_of(plan, successor)
    limits = [rest for rest in plan.budget.rests if not rest.successor and not rest.ended and rest.is_on(user)]
    return max(filter(None, [_own_rest(plan, successor), *limits]), key=lambda rest: rest.until, default=None)


def follow(plan: Plan) -> None:
    """Take up the limit in the holder's release, and end each rest that work on its account has overtaken."""
    policy_state, evidence, holder = plan.policy_state, plan.evidence, plan.holder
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
    holder = plan.holder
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
