"""What the records come to: when the holder was heard, what has moved since, and who else speaks. Pure."""

from collections.abc import Iterable
from typing import NamedTuple

from marvin_watch.memory import notes
from marvin_watch.memory.arrivals import Arrivals, Mark
from marvin_watch.memory.lease import Lease, claims, current_lease
from marvin_watch.memory.lineage import leading_page
from marvin_watch.memory.pages import Memory, Page
from marvin_watch.memory.terms import LocalTerm
from marvin_watch.project.config import LeaseRules

# Movement whoever signs them, since a worker daemon may share the holder's name.
_WORKERS_MOVES = ("result", "claim", "release", "recommendation")
_OTHERS_MOVES = ("order", "review", "message")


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
    episode: str  # Names this silence, alike on every machine.
    directed: int  # Its latest order or review.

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


class Situation(NamedTuple):
    holder: Holder | None = None
    page: Page | None = None
    page_at: int | None = None
    local: LocalTerm = LocalTerm()
    moved: Move | None = None
    rival: Rival | None = None


def assess(
    memory: Memory,
    local: LocalTerm,
    sightings: Iterable[Sighting],
    arrivals: Arrivals,
    rules: LeaseRules,
    now: int,
) -> Situation:
    lease = current_lease(memory, rules.quiet_after, now)
    _note_memory(memory, lease, arrivals, now)
    local = local.of(lease)
    page = leading_page(memory, lease, now, local.began_from)
    page_mark = arrivals.get(page.agent, "brief") if page and page.verified else None
    page_at = page_mark.at if page_mark else None

    # The holder's own records first: they decide which of the others it has left unanswered.
    sightings = sorted(sightings)
    for signed, kind, actor, landed, about in sightings:
        if lease and actor == lease.agent and kind not in _WORKERS_MOVES:
            arrivals.note(actor, kind, signed, landed, now, about)
    heard, heard_by = _last_heard(lease, arrivals, rules) if lease else (None, None)
    for signed, kind, actor, landed, about in sightings:
        arrivals.note(actor, kind, signed, landed, now, about, answered=heard.at if heard else None)
    if not lease or not heard:
        return Situation(None, page, page_at)

    def at(kind: str) -> int:
        mark = arrivals.get(lease.agent, kind)
        return mark.at if mark else 0

    excuse = notes.excuse_in(lease.holding.note)
    if notes.is_starting(lease.holding.note):
        excused_until = at("starting") + excuse if lease.starting else 0
    else:
        excused_until = at("holding") + min(excuse, rules.stale_after) if excuse else 0
    holder = Holder(
        lease=lease,
        trusted=lease.agent not in memory.untrusted,
        began=at("term"),
        heard=heard.at,
        heard_by=heard_by,
        stale_at=_stale_at(lease, arrivals, rules),
        excused_until=excused_until,
        live_until=max(heard.at + rules.quiet_after, excused_until),
        released=at("letting go") if lease.released else None,
        episode=f"{lease.term}:{lease.holding.touched_at if lease.released or lease.starting else heard.signed}",
        directed=max(at("order"), at("review")),
    )
    moved = _movement(lease.agent, heard, arrivals)
    return Situation(holder, page, page_at, local, moved, _rival(memory, holder, arrivals, rules, now))


def _note_memory(memory: Memory, lease: Lease | None, arrivals: Arrivals, now: int) -> None:
    for agent, page in memory.pages.items():
        if page.verified:
            arrivals.note(agent, "brief", page.verified.updated_at, memory.landed[agent, "brief"], now)
    for claim in claims(memory, now):
        # Neither a release nor what a watcher wrote is a sign of life.
        kind = "letting go" if claim.released else "starting" if notes.is_starting(claim.holding.note) else "holding"
        signed = claim.released_at or claim.holding.touched_at
        arrivals.note(claim.agent, kind, signed, memory.landed[claim.agent, "holding"], now)
    if lease:
        arrivals.note(lease.agent, "term", lease.start, memory.landed[lease.agent, "holding"], now)


def _stale_at(lease: Lease, arrivals: Arrivals, rules: LeaseRules) -> int:
    marks = (arrivals.get(lease.agent, kind) for kind in ("brief", "term"))
    return max(mark.at for mark in marks if mark) + rules.stale_after


def _last_heard(lease: Lease, arrivals: Arrivals, rules: LeaseRules) -> tuple[Mark, str | None]:
    """The holder's latest word; with none this term, the term's start."""
    began = arrivals.marks[lease.agent, "term"]
    words = [(mark, kind) for kind in ("holding", "brief") if (mark := arrivals.get(lease.agent, kind))]
    # A daemon may sign with the same name, so these count only up to the moment the brief went stale.
    stale_at = _stale_at(lease, arrivals, rules)
    for kind in () if lease.starting else rules.signs_of_life:
        if mark := arrivals.get(lease.agent, kind):
            words.append((mark if mark.at <= stale_at else Mark(stale_at, began.signed, stale_at), kind))
    latest = max(words, key=lambda word: (word[0][:2], word[1] == "brief"), default=None)
    return latest if latest and latest[0].at >= began.at and not lease.starting else (began, None)


def _movement(holder: str, heard: Mark, arrivals: Arrivals) -> Move | None:
    moves = [
        (mark.first if mark.first > heard.at else mark.at, mark, kind, actor)
        for (actor, kind), mark in arrivals.marks.items()
        # Records that arrive together are put in order by their signed dates.
        if mark[:2] > heard[:2] and (kind in _WORKERS_MOVES or (kind in _OTHERS_MOVES and actor != holder))
    ]
    if not moves:
        return None
    _, latest, kind, actor = max(moves, key=lambda move: move[1][:2])
    what = f"{'an' if kind == 'order' else 'a'} {kind} from {actor}" + (f" on {latest.about}" if latest.about else "")
    return Move(min(move[0] for move in moves), latest.at, what)


def _rival(memory: Memory, holder: Holder, arrivals: Arrivals, rules: LeaseRules, now: int) -> Rival | None:
    def heard(agent: str, kind: str, signed: int) -> int | None:
        mark = arrivals.get(agent, kind)
        if not mark or now >= mark.at + rules.quiet_after:
            return None
        # By its date, or by its arrival if the rival's clock is slow.
        return mark.at if signed > holder.lease.start or mark.at > holder.began + rules.sync_delay else None

    rivals = []
    for claim in claims(memory, now):
        if claim.agent != holder.lease.agent:
            brief = memory.verified(claim.agent)
            held = None if claim.released or claim.starting else heard(claim.agent, "holding", claim.written_at)
            wrote = brief and brief.updated_at > claim.written_at and heard(claim.agent, "brief", brief.updated_at)
            if held or wrote:
                rivals.append(Rival(claim.agent, max(held or 0, wrote or 0), held))
    return max(rivals, key=lambda rival: (rival.held or 0, rival.heard), default=None)
