"""A known death, and the account whose allowance it spent."""

import re
from enum import StrEnum
from typing import NamedTuple

_SPELLING = r"([a-z][a-z0-9_-]{0,31})(?:, account ([0-9a-f]{8}))?(?:, model ([a-z0-9][a-z0-9./:_-]{0,63}))?"

THIS_MODEL = "this"  # The limit is a model's, and only the run knows which.


class Account(NamedTuple):
    """Whose allowance a run spends."""

    vendor: str  # The agent CLI.
    digest: str = ""  # Of its config folder and credentials. Empty for the usual folder and its own sign-in.
    model: str | None = None

    def __str__(self) -> str:
        """As a release note has it. Release 0.1.0 reads the first word if it stands alone, and skips any more."""
        parts = {"": self.vendor, ", account ": self.digest, ", model ": self.model}
        return "".join(label + value for label, value in parts.items() if value)

    def is_same(self, other: "Account") -> bool:
        return (self.vendor, self.digest) == (other.vendor, other.digest)

    def covers(self, user: "Account") -> bool:
        """Whether a limit on this stops that user. One that names no model may be using this one."""
        # "opus" is "claude-opus-5", and "pro" is "gemini-2.5-pro".
        ours, theirs = self.model or "", user.model or ""
        return self.is_same(user) and (ours in theirs or theirs in ours)


def account_in(text: str) -> Account | None:
    found = re.fullmatch(_SPELLING, text)
    return Account(found[1], found[2] or "", found[3]) if found else None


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
    """It travels in the note of an ordinary release."""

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
