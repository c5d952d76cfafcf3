"""One decision in the making: what the rules read, and what they ask for."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from marvin_watch.arbiter.claims import Claim, Known
from marvin_watch.base.times import DAY, SECOND
from marvin_watch.memory import notes
from marvin_watch.memory.ending import Ending
from marvin_watch.memory.situation import Holder
from marvin_watch.memory.tasks import Tasks
from marvin_watch.policy.budget import Budget
from marvin_watch.policy.evidence import Evidence, Peer
from marvin_watch.policy.state import Alert, CleanEnd, Kind, PolicyState, Run, Scope
from marvin_watch.policy.verdict import Verdict
from marvin_watch.project.settings import Settings

if TYPE_CHECKING:
    from marvin_watch.policy.arbiter import Arbiter

FORGET_PEER_AFTER = 7 * DAY
HAND_ON_TOKEN = "hand-over"
_KEYS_REMEMBERED = 200
_LEAST_FOR_LAST_WORDS = 15 * SECOND
# Anyone can add a watcher's record, and a thousand of them must not put our turn off for hours.
_MOST_TURNS = 10


class TakeLease(NamedTuple):
    run: Run
    within: int  # How long other watchers should wait for it to confirm.


class Spawn(NamedTuple):
    """Safe to repeat: a run starts at most once."""

    run: Run
    failures: tuple[str, ...]
    dollars: float | None = None  # What is left of the day's cap.


class StopRun(NamedTuple):
    id: str


class Release(NamedTuple):
    run: Run
    ending: Ending


class Beat(NamedTuple):
    run: Run
    note: notes.Note


class BeatForHolder(NamedTuple):
    """For the session on this machine that holds Marvin."""

    note: notes.Note


class HandOn(NamedTuple):
    """Take the lease from that term and let it go, for a task that is handed over."""

    term: str


class KeepKnown(NamedTuple):
    """Keep what is known of the arbiter. It comes first, and a swap is not sent without it."""

    before: Known
    after: Known


class Swap(NamedTuple):
    """Like a `ReadArbiter`, it is only begun: the answer is evidence for a later decision."""

    expected: str
    claim: Claim


class ReadArbiter(NamedTuple):
    """Read the arbiter now, ahead of the routine."""


Action = TakeLease | Spawn | StopRun | Release | Beat | BeatForHolder | HandOn | KeepKnown | Swap | ReadArbiter


class Event(NamedTuple):
    name: str
    text: str
    fields: dict[str, Any]


@dataclass
class Plan:
    evidence: Evidence
    settings: Settings
    now: int
    verdict: Verdict
    policy_state: PolicyState
    fresh_token: str
    actions: list[Action] = field(default_factory=list)
    alerts: list[Alert] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    wake_at: int | None = None
    just_confirmed: bool = False
    arbiter: "Arbiter | None" = None
    budget: Budget = field(init=False)  # As it is to be saved, before anything is done.
    tasks: Tasks = field(init=False)  # Likewise.

    def __post_init__(self) -> None:
        self.tasks = self.evidence.tasks
        self.budget = self.evidence.budget

    @property
    def holder(self) -> Holder | None:
        return self.evidence.situation.holder

    @property
    def clean_end(self) -> CleanEnd | None:
        """If the latest term was that of a run of ours which came to one."""
        end = self.policy_state.clean_end
        return end if end and self.holder and end.term == self.holder.lease.term else None

    @property
    def settling(self) -> bool:
        return not self.due(self.policy_state.settled_at)

    @property
    def peers(self) -> list[Peer]:
        heard = (peer for peer in self.evidence.peers if self.now - peer.heard < FORGET_PEER_AFTER)
        return [peer for peer in heard if not peer.signed_off]

    @property
    def time_for_last_words(self) -> int:
        """A run that steps down has yet to print its reply and its cost, however short the grace is."""
        return max(self.settings.watch.grace, _LEAST_FOR_LAST_WORDS)

    @property
    def who(self) -> str:
        return holder_in_words(self.evidence, self.policy_state.run)

    @property
    def reason(self) -> str:
        return self.verdict.said_of(self.who)

    def due(self, instant: int) -> bool:
        return instant <= self.now

    def wake(self, *instants: int | None) -> None:
        """Decide again at these times. A rule that asks whether a time is `due` must also wake for it."""
        self.wake_at = min((at for at in (self.wake_at, *instants) if at and at > self.now), default=None)

    def log(self, event: str, text: str, **fields: Any) -> None:
        self.events.append(Event(event, text, fields))

    def wait_for_turn(self, *, trusted_only: bool = False) -> int:
        """Watchers act in the order of their names."""
        ahead = [peer for peer in self.peers if peer.name < self.evidence.me and (peer.trusted or not trusted_only)]
        return min(len(ahead), _MOST_TURNS) * self.settings.watch.sync_delay

    def tell(
        self, kind: Kind, key: str, headline: str, reason: str, then: str = "", about: Kind | None = None, **more: Any
    ) -> None:
        """`about` is the incident that it belongs to, and `more` are further fields of the `Alert`."""
        alert = Alert(kind, key, self.now, headline, reason, then, **more)
        if (about or kind).scope is Scope.LOCAL:
            self.alerts.append(alert)
        else:
            self.policy_state.waiting += ((self.now + self.wait_for_turn(trusted_only=True), alert),)

    def remember(self, key: str) -> None:
        if key not in self.policy_state.told:
            self.policy_state.told = (*self.policy_state.told[-_KEYS_REMEMBERED:], key)

    def forget(self, prefix: str) -> None:
        """So that it is told again if it comes back."""
        self.policy_state.told = tuple(key for key in self.policy_state.told if not key.startswith(prefix))


def holder_in_words(evidence: Evidence, run: Run | None) -> str:
    """The holder as a person would name it, or else by the name that it signs with."""
    if not (holder := evidence.situation.holder):
        return ""
    agent, title = holder.lease.agent, evidence.holder_title
    if run and run.term == holder.lease.term:
        title = evidence.titles.get(run.successor) or title
    if not title:
        return agent
    is_machine = agent in (evidence.me, *(peer.name for peer in evidence.peers))
    return f"{title} on {agent}" if is_machine else f"{title} ({agent})"
