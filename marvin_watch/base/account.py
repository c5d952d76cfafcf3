"""Whose allowance a run spends."""

import re
from typing import NamedTuple

_SPELLING = r"([a-z][a-z0-9_-]{0,31})(?:, account ([0-9a-f]{8}))?(?:, model ([a-z0-9][a-z0-9./:_-]{0,63}))?"


class Account(NamedTuple):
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
