"""What a check has to say."""

from enum import StrEnum
from typing import NamedTuple

from marvin_watch.base.errors import MarvinError, as_ours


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
    ours = as_ours(error)
    return fault(ours.cause, ours.remedy or "Mend that, and run `marvin-watch doctor` again.")
