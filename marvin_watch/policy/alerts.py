"""Every kind of alert. The values are stored, printed as JSON and part of the keys that watchers share."""

from enum import Enum, StrEnum, auto
from typing import Self


class Scope(Enum):
    SHARED = auto()  # Every watcher sees it, and they take turns to say it.
    LOCAL = auto()  # It concerns this machine, so no other watcher will say it.
    INCIDENT = auto()  # That of the incident which it is about.


class Kind(StrEnum):
    GONE = "gone", "failure", Scope.SHARED
    BLIND = "blind", "failure", Scope.LOCAL
    REMINDER = "reminder", "failure", Scope.INCIDENT
    ESCALATION = "escalation", "failure", Scope.INCIDENT
    ALL_CLEAR = "all-clear", "success", Scope.INCIDENT
    FINISHED = "finished", "success", Scope.SHARED
    IDLE = "idle", "warning", Scope.SHARED
    RELEASED = "released", "warning", Scope.SHARED
    VACANT = "vacant", "warning", Scope.SHARED
    STALE = "stale", "warning", Scope.SHARED
    APPROVAL = "approval", "warning", Scope.SHARED
    WAITING = "waiting", "warning", Scope.SHARED
    QUESTION = "question", "warning", Scope.SHARED
    CONTESTED = "contested", "failure", Scope.SHARED
    EXHAUSTED = "exhausted", "failure", Scope.LOCAL
    LAUNCH_FAILED = "launch-failed", "failure", Scope.LOCAL
    STOPPED = "stopped", "failure", Scope.LOCAL
    LONG_CALL = "long-call", "warning", Scope.LOCAL
    UNTRUSTED = "untrusted", "failure", Scope.LOCAL
    TAMPERED = "tampered", "failure", Scope.LOCAL
    FAULT = "fault", "failure", Scope.LOCAL
    ARBITER = "arbiter", "failure", Scope.SHARED
    TRAVELLED = "travelled", "info", Scope.LOCAL
    BUTTON = "button", "info", Scope.LOCAL
    TEST = "test", "info", Scope.LOCAL

    tone: str  # One of Apprise's types.
    scope: Scope

    def __new__(cls, value: str, tone: str = "", scope: Scope = Scope.LOCAL) -> Self:
        kind = str.__new__(cls, value)
        kind._value_, kind.tone, kind.scope = value, tone, scope
        return kind
