"""What may be spent: the launch budget, and which successors are resting."""

from marvin_watch.base.account import Account, account_in
from marvin_watch.base.death import Cause, Death
from marvin_watch.base.times import DAY, HOUR
from marvin_watch.policy.evidence import Evidence
from marvin_watch.policy.state import PolicyState, Rest
from marvin_watch.project.settings import Launch

_REST_IF_RESET_UNKNOWN = HOUR
_LONGEST_BACKOFF = HOUR
_LONGEST_LIMIT = 32 * DAY
_THE_ACCOUNTS = (Cause.USAGE_LIMIT, Cause.THROTTLED, Cause.AUTH)


def budget_frees_at(policy_state: PolicyState, launch: Launch) -> int:
    """When the next launch fits the budget, which must allow some."""
    launches = sorted(policy_state.launches)
    windows = ((launch.max_per_hour, HOUR), (launch.max_per_day, DAY))
    return max((launches[-most] + window for most, window in windows if len(launches) >= most), default=0)


def spend(policy_state: PolicyState, now: int) -> None:
    policy_state.launches = (*(at for at in policy_state.launches if at > now - DAY), now)


def refund(policy_state: PolicyState) -> None:
    """For a launch that started no process."""
    policy_state.launches = policy_state.launches[:-1]


def rest_of(policy_state: PolicyState, successor: str, vendor: str | None) -> Rest | None:
    """Its latest rest, which may be over: its own, or that of the account and model that `vendor` spells."""
    rests = [policy_state.rests.get(successor)]
    if user := account_in(vendor or ""):
        rests += [
            rest
            for spent, rest in (*policy_state.spent.items(), *policy_state.reserved.items())
            if _covers(spent, user)
        ]
        rests += (
            [Rest(policy_state.limits[user.vendor], Cause.USAGE_LIMIT)] if user.vendor in policy_state.limits else []
        )
    return max(filter(None, rests), key=lambda rest: rest.until, default=None)


def follow_rests(policy_state: PolicyState, evidence: Evidence, launch: Launch, now: int) -> None:
    """Take up the limit in the holder's release, and end each rest that a later fact has overtaken."""
    policy_state.vendors = evidence.vendors
    holder = evidence.situation.holder
    # Our own run's limit was noted with its end, when more was known.
    death = holder.lease.death if holder and holder.trusted and not policy_state.last_ran(holder.lease.term) else None
    if holder and holder.released is not None and death:
        _note_limit(policy_state, death, launch, holder.released)
    for successor, at in evidence.woken.items():
        if at <= now:
            _end_rests(policy_state, [successor], user := account_in(evidence.vendors.get(successor, "")), at)
            policy_state.reserved = _without(policy_state.reserved, user, at) if user else policy_state.reserved
    if evidence.at_work and evidence.at_work[1] <= now:
        _end_rests_of_account(policy_state, *evidence.at_work)


def note_failure(
    policy_state: PolicyState, successor: str, death: Death, launch: Launch, now: int, printed: int | None = None
) -> None:
    before, at = policy_state.rests.get(successor), printed or now
    strikes = (before.strikes if before else 0) + 1
    until = now + min(launch.backoff << min(strikes - 1, 40), max(launch.backoff, _LONGEST_BACKOFF))
    user = account_in(policy_state.vendors.get(successor, ""))
    _note_limit(policy_state, death, launch, at)
    # A limit that rests its account is not also its own: the config may give it another account.
    if death.cause is Cause.USAGE_LIMIT and not (user and death.spent and death.spent.covers(user)):
        until = max(until, _limit_ends(death, launch, at))
    policy_state.rests = policy_state.rests | {successor: Rest(until, death.cause, strikes, at)}


def reserve(policy_state: PolicyState, successor: str, resets_at: int | None, launch: Launch, now: int) -> None:
    """The rest of its account's allowance is the human's. So work seen on that account does not end this rest."""
    rest = Rest(_limit_ends(Death(Cause.USAGE_LIMIT, resets_at), launch, now), Cause.USAGE_LIMIT, since=now)
    if user := account_in(policy_state.vendors.get(successor, "")):
        others = {account: other for account, other in policy_state.reserved.items() if other.until > now}
        policy_state.reserved = others | {str(user._replace(model=None)): rest}
    else:
        policy_state.rests = policy_state.rests | {successor: rest}


def forgive(policy_state: PolicyState, successor: str) -> None:
    policy_state.rests = {name: rest for name, rest in policy_state.rests.items() if name != successor}


def _note_limit(policy_state: PolicyState, death: Death, launch: Launch, at: int) -> None:
    if death.cause is Cause.USAGE_LIMIT and death.spent:
        # The latest word stands, for it may be that of a shorter limit after a longer one was lifted.
        limit = Rest(_limit_ends(death, launch, at), death.cause, since=at)
        if at >= policy_state.spent.get(str(death.spent), limit).since:
            others = {spent: rest for spent, rest in policy_state.spent.items() if rest.until > at}
            policy_state.spent = others | {str(death.spent): limit}


def _limit_ends(death: Death, launch: Launch, at: int) -> int:
    if death.until is None:
        return at + _REST_IF_RESET_UNKNOWN
    return min(max(death.until, at), at + _LONGEST_LIMIT) + launch.reset_margin


def _end_rests_of_account(policy_state: PolicyState, worker: Account, at: int) -> None:
    """Its work says nothing of a successor that crashed, or of a model that it may not be using."""
    users = {
        name: account_in(policy_state.vendors.get(name, ""))
        for name, rest in policy_state.rests.items()
        if rest.cause in _THE_ACCOUNTS
    }
    successors = [name for name, user in users.items() if user and user.is_same(worker)]
    _end_rests(policy_state, successors, worker._replace(model=worker.model or "?"), at)


def _end_rests(policy_state: PolicyState, successors: list[str], user: Account | None, at: int) -> None:
    """Those that began before `at`, so that old news never ends a new rest, nor old notes bring one back."""
    policy_state.rests = {
        name: rest for name, rest in policy_state.rests.items() if name not in successors or rest.since >= at
    }
    if user and at:
        policy_state.spent = _without(policy_state.spent, user, at)
        policy_state.limits = {vendor: until for vendor, until in policy_state.limits.items() if vendor != user.vendor}


def _without(rests: dict[str, Rest], user: Account, at: int) -> dict[str, Rest]:
    return {spent: rest for spent, rest in rests.items() if not _covers(spent, user) or rest.since >= at}


def _covers(spent: str, user: Account) -> bool:
    account = account_in(spent)
    return account is not None and account.covers(user)
