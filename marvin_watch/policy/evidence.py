"""All that a decision may look at."""

from dataclasses import dataclass, field

from marvin_watch.arbiter.claims import Known, Plea, Reading
from marvin_watch.base.death import Account, Death
from marvin_watch.base.usage import NO_USAGE, Cap, Usage
from marvin_watch.ferryman.fleet import Workload
from marvin_watch.memory.situation import Situation
from marvin_watch.memory.tasks import Tasks
from marvin_watch.policy.budget import NO_PLACE, Budget, Place


@dataclass(frozen=True)
class Outcome:
    """How a successor's process ended."""

    code: int | None  # None if it never ran, or nobody saw it end.
    detail: str  # In our own words, fit for a prompt.
    death: Death | None = None  # What its output shows, if anything.
    misconfigured: bool = False  # It could not be started, or never read the handoff.
    # Its own words, which nobody has verified: for alerts, and never for a prompt.
    last_reply: str = ""
    denied: tuple[str, ...] = ()  # Tool calls that it was not allowed.
    error: str = ""
    changed: bool = False  # It made a commit or changed the working tree; with no snapshot, it edited a file.
    printed: int | None = None  # When its output last grew, perhaps long before a watcher read it.
    overran: bool = False  # It was stopped at its `max_runtime`.
    left_uncommitted: bool = False  # Some of its own changes.


@dataclass(frozen=True)
class ToolCall:
    id: str
    tool: str = ""


@dataclass(frozen=True)
class Process:
    started: bool = False
    ending: Outcome | None = None
    release_failed: bool = False
    worked_at: int = 0  # When its output last showed a tool call beginning or ending.
    open_call: ToolCall | None = None
    stalled: bool = False  # It has reported a spent limit, and neither works nor exits.
    usage: Usage = NO_USAGE
    halted: bool = False  # The human's `stop` or `take-back` has told it to end.
    unpermitted: bool = False  # Its keeper has ended it for want of the arbiter's permit.
    changed_at: int = 0  # When it was last seen to change the tree. Only of a command that has not called us.


@dataclass(frozen=True)
class NoSnapshot:
    """The snapshot for a launch has failed."""

    why: str
    uncommitted: bool  # There is work that only a snapshot could bring back, or there may be.
    at: int


@dataclass(frozen=True)
class Peer:
    """Another machine's watcher."""

    name: str
    trusted: bool
    heard: int
    every: int  # Between its beacons.
    signed_off: bool = False
    incidents: tuple[str, ...] = ()
    sending: tuple[str, ...] = ()
    alerted: tuple[str, ...] = ()
    launched: str = ""  # The term that it last took for a successor.


@dataclass(frozen=True)
class Pause:
    set_at: int = 0  # The latest word stands, be it a pause or an unpause.
    until: int = 0


@dataclass(frozen=True)
class Wait:
    since: int
    question: str  # An agent's words: for alerts and pages, and never for a prompt.


@dataclass(frozen=True)
class Screen:
    """Of the holder's session, on this machine."""

    prompt: Wait | None = None
    lives: bool = False  # It is the human's, and its process is seen to run.
    call_since: int = 0  # When the latest tool call that is still open began.
    stirred: int = 0  # When its transcript or its calls last changed.


@dataclass(frozen=True)
class Arbitration:
    """Of the arbiter. Times are this machine's uptime."""

    uptime: int
    known: Known
    reading: Reading | None = None  # The latest; None while it cannot be read.
    busy: bool = False  # A call is under way.
    tried: int = 0  # When the last one ended.
    failure: str = ""
    failing_since: int = 0
    pleas: tuple[Plea, ...] = ()  # Of trusted watchers.
    hears: dict[str, tuple[Plea, ...]] = field(default_factory=dict)  # The pleas that each watcher has granted.


@dataclass(frozen=True)
class Evidence:
    me: str
    situation: Situation = field(default_factory=Situation)
    workload: Workload = field(default_factory=Workload)
    blind: str | None = None  # Why the channel cannot be read.
    problems: tuple[str, ...] = ()  # Tampered pages and swapped keys.
    fault: str | None = None  # Why the watcher's own state cannot be read or saved.
    process: Process = Process()  # Of the run in the state.
    strays: tuple[str, ...] = ()  # Living runs that the state does not know.
    vendors: dict[str, str] = field(default_factory=dict)  # Each successor's `Account`, as it is spelled.
    peers: tuple[Peer, ...] = ()
    pause: Pause = Pause()
    acked: frozenset[str] = frozenset()
    dry_run: bool = False
    tasks: Tasks = field(default_factory=Tasks)
    has_fleet: bool = False
    attended: bool = False  # The latest term is the human's own session's, as `Agent.attended`.
    stopped_at: int = 0  # The `set_at` of the latest pause that came with a `stop`.
    human_is_here: bool = False  # A session of theirs lives in the tree. Looked at only when a task is queued.
    at_work: tuple[Account, int] | None = None  # The holder's account, and when it was last seen to work.
    holder_title: str = ""  # Of its CLI, if that is known.
    titles: dict[str, str] = field(default_factory=dict)  # The same for each successor.
    screen: Screen | None = None
    arbiter: Arbitration | None = None
    no_snapshot: NoSnapshot | None = None
    by_key: frozenset[str] = frozenset()  # The successors that are billed by use.
    own_caps: dict[str, float] = field(default_factory=dict)  # The dollars at which each one's CLI ends a run.
    user_caps: tuple[Cap, ...] = ()  # Of the user's own config.
    budget: Budget = field(default_factory=Budget)
    place: Place = NO_PLACE  # This lease's name in the budget.
