"""The caps on money, tokens and allowance. Each run has a bill, which counts until a day after it last grew."""

from dataclasses import replace

from marvin_watch.base.times import DAY
from marvin_watch.base.usage import DOLLAR_DIGITS, Cap, Spent, Usage, Window, format_amount, most_of, sum_of
from marvin_watch.policy.plan import Plan
from marvin_watch.policy.state import Bill, PolicyState, Run


def book(plan: Plan, run: Run) -> None:
    """Bring the run's bill up to what it has reported. A bill never shrinks, whatever becomes of the log."""
    policy_state, process = plan.policy_state, plan.evidence.process
    if not process.started or run.last_note is not None:
        return
    before = policy_state.bills.get(run.id, Bill(plan.now, by_key=run.successor in plan.evidence.by_key))
    bill = Bill(before.at, *most_of(before.spent, process.usage.spent), by_key=before.by_key)
    others = {id: other for id, other in _standing(policy_state, plan.now).items() if id != run.id}
    if process.ending and (run.confirmed or process.usage.worked):
        # Under a default, one lost report must not use up the day.
        allowed = {cap.measure: _left(others, cap) for cap in plan.settings.caps if not cap.is_default}
        bill = _with_unreported(bill, process.usage, allowed)
    policy_state.bills = others | {run.id: before if bill == before else replace(bill, at=plan.now)}


def spent_today(policy_state: PolicyState, now: int) -> Spent:
    """What the runs of the last 24 hours reported. With no run it is nothing, which is known."""
    bills = _standing(policy_state, now).values()
    return sum_of(bill.spent for bill in bills) if bills else Spent(0.0, 0)


def caps_on(plan: Plan, successor: str) -> list[Cap]:
    return [cap for cap in plan.settings.caps if cap.counts(successor in plan.evidence.by_key)]


def reached(policy_state: PolicyState, caps: list[Cap], now: int) -> list[Cap]:
    return [cap for cap in caps if _left(_standing(policy_state, now), cap) <= 0]


def caps_reached(plan: Plan, successor: str) -> list[Cap]:
    return reached(plan.policy_state, caps_on(plan, successor), plan.now)


def dollars_left(plan: Plan, successor: str) -> float | None:
    bills = _standing(plan.policy_state, plan.now)
    return next((_left(bills, cap) for cap in caps_on(plan, successor) if cap.measure == "dollars"), None)


def frees_at(plan: Plan, successor: str) -> int:
    """When something is left of each of its caps, of which none may be zero."""
    bills, at = _standing(plan.policy_state, plan.now), 0
    while bills and any(_left(bills, cap) <= 0 for cap in caps_on(plan, successor)):
        at = bills.pop(min(bills, key=lambda id: bills[id].at)).at + DAY
    return at


def in_words(policy_state: PolicyState, caps: list[Cap], now: int) -> dict[str, str]:
    """For each measure: "$3.10 of $10.00, and up to $5.00 unreported"."""
    bills, words = _standing(policy_state, now).values(), {}
    for measure, amount in spent_today(policy_state, now)._asdict().items():
        said = f"unknown {measure}" if amount is None else format_amount(measure, amount)
        if amount is not None and any(getattr(bill.spent, measure) is None for bill in bills):
            said = f"at least {said}"
        for cap in (cap for cap in caps if cap.measure == measure):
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


def overdrawn_window(plan: Plan) -> Window | None:
    """Of the run's windows that are past `max_allowance`, the last to reset."""
    most, windows = plan.settings.launch.max_allowance, plan.evidence.process.usage.windows
    over = [each for each in windows if most and each.percent > most and not plan.due(each.resets_at or plan.now + 1)]
    return max(over, key=lambda window: window.resets_at or 0, default=None)


def _standing(policy_state: PolicyState, now: int) -> dict[str, Bill]:
    running = policy_state.run and policy_state.run.id
    return {id: bill for id, bill in policy_state.bills.items() if bill.at > now - DAY or id == running}


def _left(bills: dict[str, Bill], cap: Cap) -> float:
    spent = sum(bill.counted(cap.measure) for bill in bills.values() if cap.counts(bill.by_key))
    return round(cap.amount - spent, DOLLAR_DIGITS)


def _with_unreported(bill: Bill, usage: Usage, left: dict[str, float]) -> Bill:
    """A run that ended without its report counts as having spent all that it was allowed."""
    allowed = left | ({} if usage.own_cap is None else {"dollars": usage.own_cap})
    more = {measure: allowed.get(measure, 0) - bill.counted(measure) for measure in usage.unreported}
    return replace(bill, assumed={measure: amount for measure, amount in more.items() if amount > 0})
