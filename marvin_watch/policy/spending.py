"""The caps on money, tokens and allowance. Each run has a bill, which counts until a day after it last grew."""

from dataclasses import replace

from marvin_watch.base.times import DAY
from marvin_watch.base.usage import DOLLAR_DIGITS, Spent, Usage, Window, format_amount, most_of, sum_of
from marvin_watch.policy.plan import Plan
from marvin_watch.policy.state import Bill, PolicyState, Run
from marvin_watch.project.settings import Launch


def book(plan: Plan, run: Run) -> None:
    """Bring the run's bill up to what it has reported. A bill never shrinks, whatever becomes of the log."""
    policy_state, process = plan.policy_state, plan.evidence.process
    if not process.started or run.last_note is not None:
        return
    before = policy_state.bills.get(run.id, Bill(plan.now))
    bill = Bill(before.at, *most_of(before.spent, process.usage.spent))
    others = {id: other for id, other in _standing(policy_state, plan.now).items() if id != run.id}
    if process.ending and (run.confirmed or process.usage.worked):
        bill = _with_unreported(bill, process.usage, _left(others, plan.settings.launch))
    policy_state.bills = others | {run.id: before if bill == before else replace(bill, at=plan.now)}


def spent_today(policy_state: PolicyState, now: int) -> Spent:
    """What the runs of the last 24 hours reported. With no run it is nothing, which is known."""
    bills = _standing(policy_state, now).values()
    return sum_of(bill.spent for bill in bills) if bills else Spent(0.0, 0)


def left_today(policy_state: PolicyState, launch: Launch, now: int) -> dict[str, float]:
    """Of each cap that is set."""
    return _left(_standing(policy_state, now), launch)


def is_spent(plan: Plan) -> bool:
    return any(left <= 0 for left in left_today(plan.policy_state, plan.settings.launch, plan.now).values())


def frees_at(policy_state: PolicyState, launch: Launch, now: int) -> int:
    """When something is left of every cap, of which none may be zero."""
    bills, at = _standing(policy_state, now), 0
    while bills and any(left <= 0 for left in _left(bills, launch).values()):
        at = bills.pop(min(bills, key=lambda id: bills[id].at)).at + DAY
    return at


def in_words(policy_state: PolicyState, launch: Launch, now: int) -> dict[str, str]:
    """For each measure: "$3.10 of $10.00, and up to $5.00 unreported"."""
    bills, words = _standing(policy_state, now).values(), {}
    for measure, amount in spent_today(policy_state, now)._asdict().items():
        said = f"unknown {measure}" if amount is None else format_amount(measure, amount)
        if amount is not None and any(getattr(bill.spent, measure) is None for bill in bills):
            said = f"at least {said}"
        if (cap := launch.caps.get(measure)) is not None:
            said += f" of {format_amount(measure, cap).removesuffix(' tokens')}"
            if assumed := sum(bill.assumed.get(measure, 0) for bill in bills):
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


def _left(bills: dict[str, Bill], launch: Launch) -> dict[str, float]:
    return {
        measure: round(cap - sum(bill.counted(measure) for bill in bills.values()), DOLLAR_DIGITS)
        for measure, cap in launch.caps.items()
    }


def _with_unreported(bill: Bill, usage: Usage, left: dict[str, float]) -> Bill:
    """A run that ended without its report counts as having spent all that it was allowed."""
    allowed = left | ({} if usage.own_cap is None else {"dollars": usage.own_cap})
    more = {measure: allowed.get(measure, 0) - bill.counted(measure) for measure in usage.unreported}
    return replace(bill, assumed={measure: amount for measure, amount in more.items() if amount > 0})
