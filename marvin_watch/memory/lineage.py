"""Which page a successor starts from, and what its own first page inherits. Pure."""

from marvin_watch.channel.records.marvin import Brief
from marvin_watch.memory.lease import Lease, claims
from marvin_watch.memory.pages import Memory, Page

# What stays true from one term to the next, even where a holder left it out.
LASTING = ("objective", "constraints", "decided", "rejected")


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
