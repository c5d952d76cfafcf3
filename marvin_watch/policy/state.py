"""What the policy carries from one decision to the next. The watcher saves it before it acts."""

from dataclasses import dataclass, field, replace
from enum import Enum, StrEnum, auto
from typing import Self

from marvin_watch.policy.evidence import Pause
from marvin_watch.policy.verdict import State


class Priority(StrEnum):
    URGENT = "urgent"
    NORMAL = "normal"
    QUIET = "quiet"


class Scope(Enum):
    SHARED = auto()  # Every watcher sees it, and they take turns to say it.
    LOCAL = auto()  # It concerns this machine, so no other watcher will say it.
    INCIDENT = auto()  # That of the incident which it is about.


class Kind(StrEnum):
    """Every kind of alert. The values are stored, printed as JSON and part of the keys that watchers share."""

    GONE = "gone", "failure", Scope.SHARED
    BLIND = "blind", "failure", Scope.LOCAL, Priority.URGENT
    REMINDER = "reminder", "failure", Scope.INCIDENT
    ESCALATION = "escalation", "failure", Scope.INCIDENT, Priority.URGENT
    ALL_CLEAR = "all-clear", "success", Scope.INCIDENT, Priority.QUIET
    FINISHED = "finished", "success", Scope.SHARED, Priority.QUIET
    IDLE = "idle", "warning", Scope.SHARED
    RELEASED = "released", "warning", Scope.SHARED
    VACANT = "vacant", "warning", Scope.SHARED
    STALE = "stale", "warning", Scope.SHARED
    APPROVAL = "approval", "warning", Scope.SHARED, Priority.URGENT
    WAITING = "waiting", "warning", Scope.SHARED, Priority.URGENT
    QUESTION = "question", "warning", Scope.SHARED
    CONTESTED = "contested", "failure", Scope.SHARED
    EXHAUSTED = "exhausted", "failure", Scope.LOCAL
    LAUNCH_FAILED = "launch-failed", "failure", Scope.LOCAL
    STOPPED = "stopped", "failure", Scope.LOCAL
    LONG_CALL = "long-call", "warning", Scope.LOCAL, Priority.QUIET
    UNTRUSTED = "untrusted", "failure", Scope.LOCAL
    TAMPERED = "tampered", "failure", Scope.LOCAL
    FAULT = "fault", "failure", Scope.LOCAL
    ARBITER = "arbiter", "failure", Scope.SHARED
    TRAVELLED = "travelled", "info", Scope.LOCAL
    BUTTON = "button", "info", Scope.LOCAL
    TEST = "test", "info", Scope.LOCAL

    tone: str  # One of Apprise's types.
    scope: Scope
    priority: Priority  # Unless `ranking.py` knows better from how things stand.

    def __new__(
        cls, value: str, tone: str = "", scope: Scope = Scope.LOCAL, priority: Priority = Priority.NORMAL
    ) -> Self:
        kind = str.__new__(cls, value)
        kind._value_, kind.tone, kind.scope, kind.priority = value, tone, scope, priority
        return kind


class Audience(StrEnum):
    USUAL = "usual"
    ESCALATION = "escalation"
    BOTH = "both"


@dataclass(frozen=True)
class Alert:
    kind: Kind
    key: str  # Watchers that mean the same alert use the same key.
    at: int
    headline: str
    reason: str
    next_step: str = ""
    audience: Audience = Audience.USUAL
    also: tuple[str, ...] = ()  # Other keys by which they may know it.
    quote: str = ""  # An agent's own words.
    priority: Priority = Priority.NORMAL
    occasion: str = ""  # The incident or term that an answer to it is about.
    answers: tuple[str, ...] = ()  # Its buttons.

    def is_among(self, keys: tuple[str, ...]) -> bool:
        return any(key in keys for key in (self.key, *self.also))


@dataclass(frozen=True)
class Incident:
    key: str
    opened: int
    reminders: int = 0
    escalated: bool = False
    recovered: int | None = None  # A flapping holder's all-clear waits.
    relapses: int = 0
    raised: int = 0  # When it opened or last relapsed.
    silence: str = ""  # The silence that it was last seen in.
    tried_after_ack: bool = False

    @property
    def ack_key(self) -> str:
        return f"{self.key}#{self.relapses}"


class Stop(StrEnum):
    """Why a run is being stopped. The values are stored, so they stay; the words shown are in `endings`."""

    DISPLACED = "someone else holds Marvin"
    CALLED_OFF = "the launch was called off"
    YIELDED = "the old holder will not stop"
    LET_GO = "it released Marvin"
    UNCONFIRMED = "it wrote no brief or beat in time"
    SILENT = "it fell silent"
    STALLED = "stalled"
    SPENT = "spent"
    ALLOWANCE = "allowance"
    HALTED = "halted"
    LAPSED = "lapsed"


@dataclass(frozen=True)
class Run:
    successor: str
    agent: str
    intended: int
    id: str
    token: str
    term: str | None = None  # Once the lease is taken.
    start_at: int = 0
    spawned: int | None = None
    confirmed: bool = False
    stopping: Stop | None = None
    last_note: str | None = None  # Once it has ended: the release still to be written, or "".
    excused_call: str | None = None  # The last tool call that was given a second window.
    let_go: int | None = None  # When it was seen to release Marvin, other than as a death.
    night: str = ""
    is_deaf: bool = False  # It has never heard of us, and was confirmed by its progress.


@dataclass(frozen=True)
class Night:
    """The runs since the human last had the work."""

    name: str  # The first one's id.
    term: str  # The latest one's. A run that takes over from this term belongs to the night too.


@dataclass(frozen=True)
class FailedRun:
    successor: str
    why: str
    needs_mending: bool = False
    excused: bool = False  # It keeps its place in the chain.
    error: str = ""  # In its own words, so for alerts alone.

    def __str__(self) -> str:
        return f"{self.successor}: {self.why}"


@dataclass(frozen=True)
class CleanEnd:
    """A run that ended of its own accord, or at a cap."""

    term: str
    successor: str
    progress: bool
    quote: str = ""  # Its own words, so for alerts alone.
    cap: str = ""  # The config key that would have let it go on.
    is_deaf: bool = False  # As `Run.is_deaf`. The brief then says nothing of what is left.
    left_uncommitted: bool = False


@dataclass(frozen=True)
class Asked:
    """The brief's `waiting_on_human`."""

    lines: tuple[str, ...]  # Their checksums.
    since: int
    key: str
    told: bool = False


@dataclass
class PolicyState:
    """Its members are never changed in place, so a shallow copy is a safe one."""

    state: State | None = None
    holder: str | None = None
    since: int = 0
    settled_at: int = 0
    pause: Pause = field(default_factory=Pause)
    paused: bool = False
    unsighted: int | None = None  # When the channel was lost, until the folder has settled again.
    alone: bool = False
    doubted: int = 0  # When a link returned or a launch was called off. Launches then wait for the folder to settle.

    incidents: dict[str, Incident] = field(default_factory=dict)
    told: tuple[str, ...] = ()
    recent: dict[str, tuple[int, ...]] = field(default_factory=dict)  # When each kind of alert last went out.
    problems: dict[str, int | None] = field(default_factory=dict)  # Since when; None once told.
    waiting: tuple[tuple[int, Alert], ...] = ()  # For this watcher's turn.

    wanted: tuple[str, int] | None = None  # For which silence a successor is wanted, and since when.
    run: Run | None = None
    last_run: tuple[str, int] | None = None  # Its term and its start.
    failures: tuple[FailedRun, ...] = ()  # Since an orchestrator was last at work.
    rival_since: int | None = None
    vendors: dict[str, str] = field(default_factory=dict)  # The watcher's last: `status` has another environment.
    clean_end: CleanEnd | None = None  # The latest.
    occasions: tuple[str, ...] = ()  # The incidents and terms whose alerts can still be answered.
    asked: Asked | None = None
    who: str = ""  # The holder, as it was last named for a person.
    night: Night | None = None
    hindrance: str = ""  # What holds up a launch for no set time. Only the watcher sees an arbiter or a snapshot fail.
    last_successor: str = ""  # Of `last_run`.
    awake_since: int = 0  # Before then the machine may have slept, or our own writes failed.
    had_fault: bool = False  # At the last decision.

    @property
    def latest(self) -> int:
        """The last instant that it knows to have passed."""
        alerted = (times[-1] for times in self.recent.values())
        noted = (pair[1] for pair in (self.wanted, self.last_run) if pair)
        return max(self.since, self.doubted, *noted, *alerted)

    @property
    def last_taken(self) -> str:
        """The latest term that was taken for a run, even one that was called off before it started."""
        if self.night:
            return self.night.term
        return self.last_run[0] if self.last_run else ""  # The releases before 0.3.0 kept no night.

    def last_ran(self, term: str) -> bool:
        return self.last_run is not None and self.last_run[0] == term

    def shifted(self, step: int) -> "PolicyState":
        """After the wall clock was set by `step`. Reset times and pauses are dates, and stay."""

        def moved(instant: int | None) -> int | None:
            return None if instant is None else instant + step

        if run := self.run:
            run = replace(run, intended=run.intended + step, start_at=run.start_at + step)
            run = replace(run, spawned=moved(run.spawned), let_go=moved(run.let_go))
        return replace(
            self,
            since=self.since + step,
            settled_at=self.settled_at + step,
            unsighted=moved(self.unsighted),
            awake_since=self.awake_since and self.awake_since + step,
            doubted=self.doubted and self.doubted + step,
            incidents={
                kind: replace(one, opened=one.opened + step, raised=one.raised + step, recovered=moved(one.recovered))
                for kind, one in self.incidents.items()
            },
            recent={kind: tuple(at + step for at in times) for kind, times in self.recent.items()},
            problems={problem: moved(since) for problem, since in self.problems.items()},
            waiting=tuple((due + step, alert) for due, alert in self.waiting),
            wanted=self.wanted and (self.wanted[0], self.wanted[1] + step),
            run=run,
            last_run=self.last_run and (self.last_run[0], self.last_run[1] + step),
            rival_since=moved(self.rival_since),
            asked=self.asked and replace(self.asked, since=self.asked.since + step),
        )
