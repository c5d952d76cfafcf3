"""A known death. It travels in the note of an ordinary release."""

from enum import StrEnum
from typing import NamedTuple

from marvin_watch.base.account import Account

THIS_MODEL = "this"  # The limit is a model's, and only the run knows which.


class Cause(StrEnum):
    USAGE_LIMIT = "usage-limit"
    THROTTLED = "throttled"
    CONTEXT = "context"
    AUTH = "auth"
    CRASHED = "crashed"
    LAUNCH_FAILED = "launch-failed"
    CAP = "cap"  # Of our own making: turns, money or `max_runtime`.


LASTING = (Cause.USAGE_LIMIT, Cause.AUTH, Cause.CONTEXT)  # The next turn would fail alike.


class Death(NamedTuple):
    cause: Cause
    until: int | None = None  # When a usage limit resets.
    vendor: str | None = None  # The preset whose allowance it was.
    account: str = ""  # As `Account.digest`.
    model: str | None = None  # If the limit is only this model's.

    @property
    def spent(self) -> Account | None:
        model = None if self.model == THIS_MODEL else self.model
        return Account(self.vendor, self.account, model) if self.vendor else None

    def of(self, user: Account | None) -> "Death":
        """As the death of a run on that account, if it is known."""
        if user is None or self.vendor not in (None, user.vendor):
            return self
        if self.cause is not Cause.USAGE_LIMIT:  # It rests no account, so its note can stay short.
            return self._replace(vendor=user.vendor)
        model = user.model if self.model == THIS_MODEL else self.model
        return self._replace(vendor=user.vendor, account=user.digest, model=model)
