"""What the records come to: when the holder was heard, what has moved since, and who else speaks. Pure."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from marvin_watch.base.errors import MarvinError
from marvin_watch.base.times import MINUTE
from marvin_watch.ferryman.summaries import Approval
from marvin_watch.memory.lease import Lease, claims, leading_claim, leading_page
from marvin_watch.memory.pages import Memory, Page
from marvin_watch.memory.terms import LocalTerm
from marvin_watch.project import home
from marvin_watch.project.config import LeaseRules
from marvin_watch.project.home import Home

# How far a clock that was put right may still be ahead of ours.
_STILL_AHEAD = 5 * MINUTE

# Movement whoever signs them, since a worker daemon may share the holder's name.
_WORKERS_MOVES = ("result", "claim", "release", "recommendation")
_OTHERS_MOVES = ("order", "review", "message")


# When each writer was last heard, by our own clock, so that theirs may be wrong.


class Mark(NamedTuple):
    at: int  # By our clock.
    signed: int  # The date on the record.
    first: int  # The earliest arrival that the holder has not answered.
    about: str = ""
    peak: int = 0  # The latest date the writer has used, if its clock was put back since.

    @property
    def order(self) -> tuple[int, int]:
        """Records that arrive together are put in order by their signed dates."""
        return self.at, self.signed

    def is_older_than(self, signed: int, now: int) -> bool:
        """A date from a fast clock must not hide what the writer sends once its clock is put right."""
        if self.peak:
            return signed > self.peak or self.signed < signed < min(self.peak, now + _STILL_AHEAD)
        return signed > self.signed or self.at < signed < now + _STILL_AHEAD < self.signed


class Arrivals:
    """One mark for each writer and kind of record. No I/O and no clock."""

    def __init__(self, marks: dict[tuple[str, str], Mark] | None = None) -> None:
        self.marks = marks or {}
        self.watching = False  # From now on, records are seen as they arrive.
        self.unseen_since: int | None = None  # A file that landed after this is timed by that, not by our look.
        self.changed = False

    def copy(self) -> "Arrivals":
        twin = Arrivals()
        vars(twin).update(vars(self), marks=dict(self.marks))
        return twin

    def note(
        self,
        actor: str,
        kind: str,
        signed: int,
        landed: int,
        now: int,
        about: str = "",
        answered: int | None = None,
    ) -> Mark | None:
        """The new mark, if the record is news. `answered` is when the holder was last heard."""
        mark = self.marks.get((actor, kind))
        if mark and (signed == mark.signed or not mark.is_older_than(signed, now)):
            return None
        at = max(landed, self.unseen_since or now) if self.watching else _likely_arrival(mark, signed, landed)
        at = min(at, now)
        first = mark.first if mark and answered is not None and mark.first > answered else at
        peak = max(mark.peak, mark.signed) if mark else 0
        return self.put(actor, kind, Mark(at, signed, first, about, peak if peak > signed else 0))

    def put(self, actor: str, kind: str, mark: Mark) -> Mark:
        self.marks[actor, kind] = mark
        self.changed = True
        return mark

    def get(self, actor: str, kind: str) -> Mark | None:
        return self.marks.get((actor, kind))

    def latest(self, actor: str, *kinds: str) -> int:
        """When the last record of these kinds arrived, or 0."""
        return max(mark.at if (mark := self.marks.get((actor, kind))) else 0 for kind in kinds)

    def shift(self, step: int) -> None:
        """The wall clock was set: no time has passed."""
        self.marks = {
            key: mark._replace(at=mark.at + step, first=mark.first + step) for key, mark in self.marks.items()
        }
        self.changed = True


def _likely_arrival(before: Mark | None, signed: int, landed: int) -> int:
    """For a record that came unseen: its date, made up for a clock known to be slow, but no later than its file."""
    if before is None:
        return min(signed, landed)
    return max(before.at, min(signed + max(before.at - before.signed, 0), landed))


def load_arrivals(where: Home, now: int) -> Arrivals:
    def build(document: dict[str, Any]) -> Arrivals:
        return Arrivals(
            {
                (actor, kind): Mark(min(at, now), int(signed), min(first, now), about, int(peak))
                for actor, kind, at, signed, first, about, peak in document["marks"]
            }
        )

    with suppress(MarvinError, OSError):  # Signed dates will serve.
        return home.load(where.arrivals, build, remedy="") or Arrivals()
    return Arrivals()


def save_arrivals(where: Home, arrivals: Arrivals) -> None:
    if arrivals.changed:
        home.save(where.arrivals, {"marks": [[*key, *mark] for key, mark in arrivals.marks.items()]})
        arrivals.changed = False


class Sighting(NamedTuple):
    """A record from the fleet that was not seen before."""

    signed: int
    kind: str
    actor: str
    landed: int
    about: str


class Holder(NamedTuple):
    """The lease, with its times by our own clock."""

    lease: Lease
    trusted: bool
    began: int
    heard: int
    heard_by: str | None  # The kind of record; None if the holder itself has written nothing.
    stale_at: int
    excused_until: int
    live_until: int
    released: int | None
    silence: str  # Names this silence, alike on every machine.
    directed: int  # Its latest order or review.
    last_word: int = 0  # Its own, or a later one from a holder that it replaced.

    def is_live(self, now: int) -> bool:
        return self.released is None and now < self.live_until


class Move(NamedTuple):
    first: int
    latest: int
    what: str


class Rival(NamedTuple):
    """A replaced holder that is heard again."""

    agent: str
    heard: int
    held: int | None  # When it last rewrote its holding, as only `ferry` or a split does.
    at_work: int | None = None  # That, or a sign of life. A page saved aside is neither: its writer was refused.
    signed: int = 0  # The latest date on its page or holding.


class Predecessor(NamedTuple):
    """A replaced holder that never let go and was heard within the quiet window. It may not know yet."""

    agent: str
    quiet_at: int


class Situation(NamedTuple):
    holder: Holder | None = None
    page: Page | None = None
    page_at: int | None = None
    local: LocalTerm = LocalTerm()
    moved: Move | None = None
    rival: Rival | None = None
    predecessor: Predecessor | None = None
    arrivals: Arrivals | None = None  # With the news noted, for the next look.
    approvals: tuple[Approval, ...] = ()  # Those that the holder cannot give. They wait on the human.


def assess(
    memory: Memory,
    local: LocalTerm,
    sightings: Iterable[Sighting],
    arrivals: Arrivals,
    rules: LeaseRules,
    now: int,
    approvals: Iterable[Approval] = (),
) -> Situation:
    ranked, arrivals = claims(memory, now), arrivals.copy()
    lease = leading_claim(memory, ranked, rules)
    _note_memory(memory, ranked, lease, arrivals, now)
    local = local.of(lease)
    approvals = tuple(each for each in approvals if not each.is_for(lease.agent if lease else None))
    page = leading_page(memory, lease, now, local.began_from)
    page_mark = arrivals.get(page.agent, "brief") if page and page.verified else None
    page_at = page_mark.at if page_mark else None

    # The holder's own records first: they decide which of the others it has left unanswered.
    sightings = sorted(sightings)
    own = [seen for seen in sightings if lease and seen.actor == lease.agent and seen.kind not in _WORKERS_MOVES]
    _note_fleet(own, ranked, arrivals, rules, now, None)
    heard, heard_by = _last_heard(lease, arrivals) if lease else (None, None)
    _note_fleet(sightings, ranked, arrivals, rules, now, heard.at if heard else None)
    if not lease or not heard:
        return Situation(None, page, page_at, arrivals=arrivals, approvals=approvals)

    agent = lease.agent
    others = [claim for claim in ranked if claim.agent != agent]
    excused_until = _excused_until(lease, arrivals, rules)
    silence = f"{lease.term}:{lease.holding.touched_at if lease.released or lease.starting else heard.signed}"
    last_word = heard.at if heard_by else 0
    began, other = arrivals.latest(agent, "term"), _last_of_others(others, arrivals)
    # A replaced holder that was heard in this term: its silence is a new one.
    if other and (other.order > heard.order or other.at > began + rules.sync_delay):
        silence, last_word = f"{silence}:{other.signed}", max(last_word, other.at)
    holder = Holder(
        lease=lease,
        trusted=agent not in memory.untrusted,
        began=began,
        heard=heard.at,
        heard_by=heard_by,
        stale_at=arrivals.latest(agent, "brief", "term") + rules.stale_after,
        excused_until=excused_until,
        live_until=max(heard.at + rules.quiet_after, excused_until),
        released=arrivals.latest(agent, "letting go") if lease.released else None,
        silence=silence,
        directed=arrivals.latest(agent, "order", "review"),
        last_word=last_word,
    )
    rivals = (_as_rival(claim, memory, holder, arrivals, rules, now) for claim in others)
    rival = max(
        filter(None, rivals), key=lambda rival: (rival.held or 0, rival.at_work or 0, rival.heard), default=None
    )
    moved = _movement(agent, heard, arrivals, {each.task for each in approvals})
    predecessor = _predecessor(others, arrivals, rules, now)
    return Situation(holder, page, page_at, local, moved, rival, predecessor, arrivals, approvals)


def _note_memory(memory: Memory, ranked: list[Lease], lease: Lease | None, arrivals: Arrivals, now: int) -> None:
    for agent, page in memory.pages.items():
        if page.verified:
            arrivals.note(agent, "brief", page.verified.updated_at, memory.landed[agent, "brief"], now)
    for claim in ranked:
        kind = "holding" if claim.shows_life else "letting go" if claim.released else "starting"
        signed = claim.released_at or claim.holding.touched_at
        arrivals.note(claim.agent, kind, signed, memory.landed[claim.agent, "holding"], now)
    if lease and (term := arrivals.note(lease.agent, "term", lease.start, memory.landed[lease.agent, "holding"], now)):
        # Another's record can uncover a term of `ferry`'s, which is then as old as its holding.
        held = arrivals.latest(lease.agent, "holding", "letting go", "starting")
        arrivals.put(lease.agent, "term", term._replace(at=min(term.at, held)))


def _note_fleet(
    sightings: list[Sighting], ranked: list[Lease], arrivals: Arrivals, rules: LeaseRules, now: int, heard: int | None
) -> None:
    for signed, kind, actor, landed, about in sightings:
        mark = arrivals.note(actor, kind, signed, landed, now, about, answered=heard)
        if not mark or kind not in rules.signs_of_life:
            continue
        claim = next((claim for claim in ranked if claim.agent == actor), None)
        if claim and arrivals.latest(actor, "sign") <= mark.at <= _signs_count_until(claim, arrivals, rules):
            arrivals.put(actor, "sign", mark._replace(about=kind))


def _signs_count_until(claim: Lease, arrivals: Arrivals, rules: LeaseRules) -> int:
    """A daemon may sign with the same name, so its fleet records speak for a holder only while its brief is fresh."""
    stale_at = arrivals.latest(claim.agent, "brief", "term") + rules.stale_after
    if claim.released:
        return min(stale_at, arrivals.latest(claim.agent, "letting go"))
    return 0 if claim.starting else stale_at


def _last_heard(lease: Lease, arrivals: Arrivals) -> tuple[Mark, str | None]:
    """The holder's latest word and its kind; with none this term, the term's start."""
    began = arrivals.marks[lease.agent, "term"]
    words = [
        (mark, mark.about or kind)
        for kind in ("brief", "holding", "sign")
        if (mark := arrivals.get(lease.agent, kind)) and not lease.starting
        if mark.at >= began.at or (kind == "brief" and mark.signed >= lease.start)
    ]
    return max(words, key=lambda word: word[0].order) if words else (began, None)


def _last_of_others(others: list[Lease], arrivals: Arrivals) -> Mark | None:
    marks = (arrivals.get(claim.agent, kind) for claim in others for kind in ("holding", "sign"))
    return max(filter(None, marks), default=None)


def _excused_until(lease: Lease, arrivals: Arrivals, rules: LeaseRules) -> int:
    excuse = lease.excuse(rules)
    if not excuse or not (lease.starting or lease.shows_life):
        return 0
    return arrivals.latest(lease.agent, "starting" if lease.starting else "holding") + excuse


def _movement(holder: str, heard: Mark, arrivals: Arrivals, beyond_it: set[str]) -> Move | None:
    moves = [
        (mark.first if mark.first > heard.at else mark.at, mark, kind, actor)
        for (actor, kind), mark in arrivals.marks.items()
        if (kind in _WORKERS_MOVES or (kind in _OTHERS_MOVES and actor != holder)) and mark.order > heard.order
        if mark.about not in beyond_it
    ]
    if not moves:
        return None
    _, latest, kind, actor = max(moves, key=lambda move: move[1].order)
    what = f"{'an' if kind == 'order' else 'a'} {kind} from {actor}" + (f" on {latest.about}" if latest.about else "")
    return Move(min(move[0] for move in moves), latest.at, what)


def _as_rival(
    claim: Lease, memory: Memory, holder: Holder, arrivals: Arrivals, rules: LeaseRules, now: int
) -> Rival | None:
    def heard_again(kind: str) -> int:
        mark = arrivals.get(claim.agent, kind)
        if not mark or now >= mark.at + rules.quiet_after:
            return 0
        # By its date, or by its arrival if the rival's clock is slow.
        later = mark.signed > holder.lease.start or mark.at > holder.began + rules.sync_delay
        return mark.at if later else 0

    brief = memory.verified(claim.agent)
    held = heard_again("holding") if claim.shows_life else 0
    at_work = max(held, heard_again("sign")) if claim.shows_life else 0
    wrote = heard_again("brief") if brief and brief.updated_at > claim.written_at else 0
    if not (at_work or wrote):
        return None
    signed = brief.updated_at if brief and wrote else claim.holding.touched_at
    return Rival(claim.agent, max(at_work, wrote), held or None, at_work or None, signed)


def _predecessor(others: list[Lease], arrivals: Arrivals, rules: LeaseRules, now: int) -> Predecessor | None:
    heard = ((arrivals.latest(claim.agent, "holding", "sign"), claim.agent) for claim in others if claim.shows_life)
    at, agent = max(heard, default=(0, ""))
    return Predecessor(agent, at + rules.quiet_after) if at and now < at + rules.quiet_after else None
