"""The budget of one user on one machine: a bill for each launch, and the rests. All the user's watchers share it.

It is handed to the policy as evidence, and a plan holds it as it should be afterwards. `state/budget_store.py` saves
that only if nobody has changed it meanwhile, so what a plan sets aside for a run is set aside for no other.
"""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

from marvin_watch.base.death import Account, Cause, account_in
from marvin_watch.base.times import DAY
from marvin_watch.base.usage import Spent

LONGEST_LIMIT = 32 * DAY


class Place(NamedTuple):
    """Where a lease is kept, and so what one engine looks after."""

    project: str = ""  # The name of its state folder.
    worktree: str = ""


NO_PLACE = Place()


@dataclass(frozen=True)
class Bill:
    """What one launch has cost."""

    place: Place
    run: str
    launched: int = 0  # Zero if the launch does not count.
    at: int = 0  # When its figures last grew. Zero until its process has started.
    dollars: float | None = None
    tokens: int | None = None
    assumed: dict[str, float] = field(default_factory=dict)  # Of each, what it may have spent besides.
    by_key: bool = False
    allowed: float = 0  # The dollars that its CLI lets it spend. They are set aside while the bill is open.
    open_until: int = 0  # Renewed while the run lasts, so that a watcher that never comes back holds nothing for ever.

    @property
    def spent(self) -> Spent:
        return Spent(self.dollars, self.tokens)

    def counted(self, measure: str) -> float:
        return (getattr(self, measure) or 0) + self.assumed.get(measure, 0)

    def set_aside(self, measure: str, now: int) -> float:
        """What it may still spend without asking."""
        if measure != "dollars" or self.open_until <= now:
            return 0
        return max(self.allowed - self.counted(measure), 0)

    def stands(self, now: int) -> bool:
        return self.at > now - DAY or self.open_until > now

    def shifted(self, step: int) -> "Bill":
        launched, at, open_until = (each and each + step for each in (self.launched, self.at, self.open_until))
        return replace(self, launched=launched, at=at, open_until=open_until)


@dataclass(frozen=True)
class Rest:
    """Of one successor in one place or, with no successor, of all who use the account."""

    until: int
    cause: Cause
    since: int = 0
    account: str = ""  # As `Account` spells it.
    successor: str = ""
    place: Place = NO_PLACE
    strikes: int = 0
    for_human: bool = False  # What is left of the allowance is the human's, so their work does not end this rest.
    ended: bool = False  # It is kept, with `since` at its end, so that old news does not bring it back.
    told: tuple[Place, ...] = ()  # Those who have alerted the human to this limit.

    @property
    def subject(self) -> tuple[Place, str, str, bool]:
        return (self.place, self.successor, "" if self.successor else self.account, self.for_human)

    def is_on(self, user: Account | None) -> bool:
        account = account_in(self.account)
        return user is not None and account is not None and account.covers(user)

    def ended_at(self, at: int) -> "Rest":
        return replace(self, until=at, since=at, strikes=0, ended=True)

    def shifted(self, step: int) -> "Rest":
        """A limit's reset is a date, and stays."""
        until = self.until if self.cause is Cause.USAGE_LIMIT else self.until + step
        return replace(self, until=until, since=self.since and self.since + step)


@dataclass(frozen=True)
class Budget:
    bills: tuple[Bill, ...] = ()
    rests: tuple[Rest, ...] = ()
    projects: tuple[str, ...] = ()  # Those whose launches it has counted from the first.

    def bill_of(self, place: Place, run: str) -> Bill:
        return next((bill for bill in self.bills if (bill.place, bill.run) == (place, run)), Bill(place, run))

    def rest_like(self, rest: Rest) -> Rest | None:
        return next((other for other in self.rests if other.subject == rest.subject), None)

    def with_bill(self, bill: Bill) -> "Budget":
        bills = {(each.place, each.run): each for each in (*self.bills, bill)}
        projects = dict.fromkeys((*self.projects, bill.place.project))
        return replace(self, bills=tuple(bills.values()), projects=tuple(projects))

    def with_rest(self, rest: Rest) -> "Budget":
        rests = {each.subject: each for each in (*self.rests, rest)}
        return replace(self, rests=tuple(rests.values()))

    def with_news(self, news: "Budget", place: Place) -> "Budget":
        """`news` is what that place knows and has not saved. Its own bills are right, and of two rests the later."""
        budget = self
        for bill in news.bills:
            if bill.place == place:
                budget = budget.with_bill(bill)
        for rest in news.rests:
            if rest.since >= (budget.rest_like(rest) or rest).since:
                budget = budget.with_rest(rest)
        return budget

    def pruned(self, now: int) -> "Budget":
        bills = tuple(bill for bill in self.bills if bill.stands(now) or bill.launched > now - DAY)
        rests = tuple(rest for rest in self.rests if rest.until > now - LONGEST_LIMIT)
        return replace(self, bills=bills, rests=rests)

    def shifted(self, step: int) -> "Budget":
        """After the wall clock was set by `step`."""
        bills, rests = (bill.shifted(step) for bill in self.bills), (rest.shifted(step) for rest in self.rests)
        return replace(self, bills=tuple(bills), rests=tuple(rests))
