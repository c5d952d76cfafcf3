"""What a check has to say."""

from enum import StrEnum
from typing import NamedTuple

from marvin_watch.base.errors import MarvinError, describe


class Level(StrEnum):
    OK = "ok"
    SKIPPED = "skipped"
    WARNING = "warning"  # It works, but perhaps not as you think.
    FAULT = "fault"  # It will not work, or is not safe.


class Finding(NamedTuple):
    level: Level
    text: str
    remedy: str | None = None


def ok(text: str) -> Finding:
    return Finding(Level.OK, text)


def warning(text: str, remedy: str) -> Finding:
    return Finding(Level.WARNING, text, remedy)


def fault(text: str, remedy: str) -> Finding:
    return Finding(Level.FAULT, text, remedy)


def fault_from(error: MarvinError | OSError) -> Finding:
    """Our own errors end in their remedy: a second line, or else the last sentence."""
    if isinstance(error, OSError):
        return fault(f"{describe(error)}.", "Check the path, its permissions and the free space.")
    cause, _, remedy = str(error).partition("\n")
    if not remedy and ". " in cause:
        cause, _, remedy = cause.rpartition(". ")
        cause += "."
    return fault(cause, remedy or "Mend that, and run `marvin-watch doctor` again.")
