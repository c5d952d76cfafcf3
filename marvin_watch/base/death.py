"""A known death. It travels in the note of an ordinary release."""

from enum import StrEnum
from typing import NamedTuple


class Cause(StrEnum):
    USAGE_LIMIT = "usage-limit"
    THROTTLED = "throttled"
    CONTEXT = "context"
    AUTH = "auth"
    CRASHED = "crashed"
    LAUNCH_FAILED = "launch-failed"
    CAP = "cap"  # Of our own making: turns, money or `max_runtime`.


class Death(NamedTuple):
    cause: Cause
    until: int | None = None  # When a usage limit resets.
    vendor: str | None = None  # The preset whose allowance it was.
