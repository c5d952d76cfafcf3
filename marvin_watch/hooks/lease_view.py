"""The lease as a hook needs it, and where a run stands with it."""

from enum import Enum, auto
from typing import NamedTuple

from marvin_watch.hooks.sessions import Session, Sessions
from marvin_watch.memory.lease import Lease, current_lease
from marvin_watch.memory.lineage import page_of_term
from marvin_watch.memory.pages import read_memory
from marvin_watch.memory.terms import LocalTerm, load_term, needed_permit
from marvin_watch.project.locate import Project
from marvin_watch.project.trust import read_membership


class SessionRole(Enum):
    HOLDING = auto()
    STOPPED = auto()  # We released its term, at a limit or an exit, and nobody has taken over.
    RELEASED = auto()  # Its term was let go on purpose.
    REPLACED = auto()


class LeaseView(NamedTuple):
    lease: Lease
    local: LocalTerm
    touched: int  # When the holding was written, by our own clock.
    briefed: int  # The date of this term's page, or else the term's start.
    excused_until: int
    live_until: int  # By the holding alone: hooks do not scan the fleet for other signs of life.
    permitted_until: int | None = None  # With an arbiter.

    def is_free(self, now: int) -> bool:
        return self.lease.released or now >= self.live_until

    def has_lapsed(self, now: int) -> bool:
        return self.permitted_until is not None and now >= self.permitted_until

    def standing(self, run: Session, runs: Sessions) -> SessionRole:
        lease = self.lease
        if run != runs[0] or run.term != lease.term:
            return SessionRole.REPLACED
        if not lease.released:
            # `ferry` revives a released term instead of starting one.
            return SessionRole.REPLACED if run.stopped else SessionRole.HOLDING
        if run.stopped == lease.holding.note:
            return SessionRole.STOPPED
        return SessionRole.REPLACED if run.supervised and lease.death else SessionRole.RELEASED


def read_lease_view(project: Project, now: int) -> LeaseView | None:
    """None if nobody has ever held Marvin."""
    rules = project.rules
    memory = read_memory(project, read_membership(project).keyring, now)
    if not (lease := current_lease(memory, rules, now)):
        return None
    touched = min(lease.holding.touched_at, memory.landed[lease.agent, "holding"])
    page = page_of_term(memory, lease)
    excuse, permit = lease.excuse(rules), needed_permit(project)
    return LeaseView(
        lease,
        load_term(project.home).of(lease),
        touched,
        briefed=page.updated_at if page else lease.start,
        excused_until=touched + excuse if excuse else 0,
        live_until=touched + max(excuse, rules.quiet_after),
        permitted_until=permit.ends_for(lease.term) if permit else None,
    )


def holder_of(project: Project, now: int) -> str | None:
    """The name on the lease, unless it was released. Its holder may be silent."""
    view = read_lease_view(project, now)
    return view.lease.agent if view and not view.lease.released else None
