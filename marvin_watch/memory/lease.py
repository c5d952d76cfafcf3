"""Who holds Marvin, and which page a successor starts from.

Pure, and from signed dates alone, so that every machine names the same holder.
"""

from binascii import crc32
from functools import lru_cache
from typing import NamedTuple

from marvin_watch.base.death import Death
from marvin_watch.ferryman import timestamps
from marvin_watch.ferryman.marvin_records import Brief, Holding
from marvin_watch.memory import notes
from marvin_watch.memory.ending import Ending, How
from marvin_watch.memory.notes import Note
from marvin_watch.memory.pages import Memory, Page
from marvin_watch.project.config import LeaseRules

# What stays true from one term to the next, even where a holder left it out.
LASTING = ("objective", "constraints", "decided", "rejected")


class Lease(NamedTuple):
    agent: str
    start: int
    holding: Holding
    released_at: int | None
    starting: bool  # A watcher took it for a successor, which has not spoken yet.

    @property
    def term(self) -> str:
        return term_name(self.agent, self.start)

    @property
    def released(self) -> bool:
        return self.released_at is not None

    @property
    def note(self) -> Note:
        return notes.read(self.holding.note)

    @property
    def ending(self) -> Ending | None:
        """None until it is released. A release of `ferry`'s may have any note."""
        if not self.released:
            return None
        return self.note.ending or Ending(text=self.holding.note)

    def was_released_as(self, ending: Ending) -> bool:
        return self.released and self.holding.note == notes.spell(ending)

    def ended(self, how: How) -> bool:
        return self.ending is not None and self.ending.how is how

    @property
    def shows_life(self) -> bool:
        return not self.released and self.note.is_sign_of_life

    @property
    def death(self) -> Death | None:
        return self.ending.death if self.ending else None

    @property
    def written_at(self) -> int:
        return max(self.start, self.released_at or self.holding.touched_at)

    def excuse(self, rules: LeaseRules) -> int:
        """For how long its note excuses a silence. Whatever the note says, every excuse expires."""
        return min(self.note.excuse, rules.stale_after)


def beat_interval(rules: LeaseRules) -> int:
    """The least time between beats that are written for a holder: Syncthing starves a file that keeps changing."""
    return rules.quiet_after // 30


@lru_cache(maxsize=64)
def term_name(agent: str, start: int) -> str:
    return f"{agent}@{timestamps.render(start)}"


def term_tag(term: str) -> str:
    """A term's name, short enough to print."""
    return f"{crc32(term.encode()):08x}"


def claims(memory: Memory, now: int) -> list[Lease]:
    """Each agent's holding, the latest term first."""
    leases = []
    for agent, holding in memory.holdings.items():
        brief = memory.verified(agent)
        spoke = brief is not None and brief.updated_at > holding.touched_at
        starting = notes.read(holding.note).starting and not spoke
        leases.append(Lease(agent, holding.taken_at, holding, _released_at(holding, memory, now), starting))
    return sorted(leases, key=lambda lease: (lease.start, lease.agent), reverse=True)


def current_lease(memory: Memory, rules: LeaseRules, now: int) -> Lease | None:
    return leading_claim(memory, claims(memory, now), rules)


def leading_claim(memory: Memory, ranked: list[Lease], rules: LeaseRules) -> Lease | None:
    if not ranked:
        return None
    lease, *leases = ranked
    # `ferry` never moves taken_at, so an old holder that returns to a free lease still shows its first term.
    while True:
        free_from = lease.written_at + (0 if lease.released else max(rules.quiet_after, lease.excuse(rules)))
        returned = next((old for old in leases if _last_held(old, memory) >= free_from), None)
        if returned is None:
            return lease
        leases.remove(returned)
        lease = returned._replace(start=free_from)


def next_stamp(memory: Memory, agent: str, now: int, *, new_term: bool) -> int:
    """The date for an agent's next record: now, or just after what it has to follow if a clock is off."""
    earlier = [lease.written_at for lease in claims(memory, now) if new_term or lease.agent == agent]
    if brief := memory.verified(agent):
        earlier.append(brief.updated_at)
    return max(now, max(earlier, default=0) + 1)


def _released_at(holding: Holding, memory: Memory, now: int) -> int | None:
    if not holding.note:
        return None
    released = notes.released_at(holding, memory.verified(holding.agent), now)
    # A later brief takes a release back, unless someone else has held Marvin since: then it was saved aside.
    if released is None and (alone := notes.released_at(holding, None, now)):
        return alone if any(other.touched_at > alone for other in memory.holdings.values()) else None
    return released


def _last_held(lease: Lease, memory: Memory) -> int:
    if lease.starting:
        return 0
    if lease.released_at is None:
        return lease.holding.touched_at
    # A release alone starts no term, but a brief before it shows that the agent was back.
    brief = memory.verified(lease.agent)
    return brief.updated_at if brief and brief.updated_at <= lease.released_at else 0


def page_of_term(memory: Memory, lease: Lease) -> Brief | None:
    brief = memory.verified(lease.agent)
    return brief if brief and brief.updated_at >= lease.start else None


def leading_page(memory: Memory, lease: Lease | None, now: int, began_from: str | None = None) -> Page | None:
    """The holder's page or, until it has one this term, the last holder's.

    `began_from` is the last holder as this machine knew it when the term began.
    """
    if lease and page_of_term(memory, lease):
        return memory.pages[lease.agent]
    held_until = {claim.agent: claim.written_at for claim in claims(memory, now)}

    def standing(page: Page) -> tuple[bool, bool, int, bool, int]:
        # A page saved while someone else held Marvin ranks no higher than its author's last holding.
        held = held_until.get(page.agent, 0)
        written = page.verified.updated_at if page.verified else held
        spoiled_now = lease is not None and page.agent == lease.agent and not page.verified and not lease.starting
        return spoiled_now, page.agent == began_from, min(written, held), page.trusted, written

    return max(memory.pages.values(), key=standing, default=None)


def first_page(memory: Memory, leading: Page | None) -> dict[str, str]:
    """The sections that a term's first page starts with."""
    sections = leading.brief.sections() if leading and leading.brief else {}
    for brief in newest_first(memory):
        for name in LASTING:
            if not sections.get(name, "").strip():
                sections[name] = getattr(brief, name)
    return sections


def newest_first(memory: Memory) -> list[Brief]:
    briefs = (page.brief for page in memory.pages.values() if page.brief)
    return sorted(briefs, key=lambda brief: brief.updated_at, reverse=True)
