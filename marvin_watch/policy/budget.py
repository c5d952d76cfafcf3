"""What may be spent: the launch budget, and which successors are resting."""

from marvin_watch.base.death import Cause, Death
from marvin_watch.base.times import DAY, HOUR
from marvin_watch.policy.state import PolicyState, Rest
from marvin_watch.project.settings import Launch

_REST_IF_RESET_UNKNOWN = HOUR
_LONGEST_BACKOFF = HOUR
_LONGEST_LIMIT = 32 * DAY


def budget_frees_at(ledger: PolicyState, launch: Launch) -> int:
    """When the next launch fits the budget, which must allow some."""
    launches = sorted(ledger.launches)
    windows = ((launch.max_per_hour, HOUR), (launch.max_per_day, DAY))
    return max((launches[-most] + window for most, window in windows if len(launches) >= most), default=0)


def spend(ledger: PolicyState, now: int) -> None:
    ledger.launches = (*(at for at in ledger.launches if at > now - DAY), now)


def refund(ledger: PolicyState) -> None:
    """For a launch that started no process."""
    ledger.launches = ledger.launches[:-1]


def rest_of(ledger: PolicyState, successor: str, vendor: str | None) -> Rest | None:
    """Its latest rest, which may be over."""
    own, limit = ledger.rests.get(successor), ledger.limits.get(vendor or "", 0)
    return Rest(limit, Cause.USAGE_LIMIT) if limit > (own.until if own else 0) else own


def note_limit(ledger: PolicyState, death: Death, launch: Launch, at: int) -> None:
    """A limit is the vendor's, so it rests every successor of that vendor."""
    if death.cause is Cause.USAGE_LIMIT and death.vendor:
        until = _limit_ends(death, launch, at)
        if until > ledger.limits.get(death.vendor, 0):
            ledger.limits = ledger.limits | {death.vendor: until}


def note_failure(ledger: PolicyState, successor: str, death: Death, launch: Launch, now: int) -> None:
    before = ledger.rests.get(successor)
    strikes = (before.strikes if before else 0) + 1
    until = now + min(launch.backoff << min(strikes - 1, 40), max(launch.backoff, _LONGEST_BACKOFF))
    if death.cause is Cause.USAGE_LIMIT:
        until = _limit_ends(death, launch, now)
    ledger.rests = ledger.rests | {successor: Rest(until, death.cause, strikes)}
    note_limit(ledger, death, launch, now)


def forgive(ledger: PolicyState, successor: str) -> None:
    ledger.rests = {name: rest for name, rest in ledger.rests.items() if name != successor}


def _limit_ends(death: Death, launch: Launch, at: int) -> int:
    if death.until is None:
        return at + _REST_IF_RESET_UNKNOWN
    return min(max(death.until, at), at + _LONGEST_LIMIT) + launch.reset_margin
