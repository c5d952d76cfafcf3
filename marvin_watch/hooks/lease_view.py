"""What hooks know of the holder: the lease, where a session stands with it, and what the bound one has been doing."""

from enum import Enum, auto
from functools import partial
from typing import NamedTuple

from marvin_watch.base.shapes import rebuilt
from marvin_watch.hooks.fast import warned_after
from marvin_watch.memory.lease import Lease, beat_interval, current_lease, page_of_term
from marvin_watch.memory.pages import read_memory
from marvin_watch.memory.task_store import load_tasks, tasks_in
from marvin_watch.memory.tasks import Tasks
from marvin_watch.memory.terms import LocalTerm, Term, Terms, load_local_term, needed_permit
from marvin_watch.project import home
from marvin_watch.project.config import LeaseRules
from marvin_watch.project.home import Home
from marvin_watch.project.locate import Project
from marvin_watch.project.trust import read_membership

_ENOUGH_WORK = 3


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
    tasks: Tasks = Tasks()

    def is_free(self, now: int) -> bool:
        return self.lease.released or now >= self.live_until

    def has_lapsed(self, now: int) -> bool:
        return self.permitted_until is not None and now >= self.permitted_until

    def role_of(self, term: Term, terms: Terms) -> SessionRole:
        lease = self.lease
        if term != terms.bound or term.id != lease.term:
            return SessionRole.REPLACED
        if not lease.released:
            # `ferry` revives a released term instead of starting one.
            return SessionRole.REPLACED if term.ending else SessionRole.HOLDING
        if term.ending and lease.was_released_as(term.ending):
            return SessionRole.STOPPED
        return SessionRole.REPLACED if term.agent.is_successor and lease.death else SessionRole.RELEASED

    def holding(self, terms: Terms) -> Term | None:
        """The term whose hooked session holds the lease."""
        bound = terms.bound
        return bound if bound and self.role_of(bound, terms) is SessionRole.HOLDING else None


def read_lease_view(project: Project, now: int) -> LeaseView | None:
    """None if nobody has ever held Marvin."""
    rules, stored = project.rules, load_tasks(project.home)
    memory = read_memory(project, read_membership(project).keyring, now)
    if not (lease := current_lease(memory, rules, now)):
        return None
    touched = min(lease.holding.touched_at, memory.landed[lease.agent, "holding"])
    page = page_of_term(memory, lease)
    local = load_local_term(project.home).of(lease)
    excuse, permit = lease.excuse(rules), needed_permit(project)
    return LeaseView(
        lease,
        local,
        touched,
        briefed=page.updated_at if page else lease.start,
        excused_until=touched + excuse if excuse else 0,
        live_until=touched + max(excuse, rules.quiet_after),
        permitted_until=permit.ends_for(lease.term) if permit else None,
        tasks=tasks_in(project, memory, lease, local, now, stored),
    )


def holder_of(project: Project, now: int) -> str | None:
    """The name on the lease, unless it was released. Its holder may be silent."""
    view = read_lease_view(project, now)
    return view.lease.agent if view and not view.lease.released else None


class Activity(NamedTuple):
    live_until: int = 0  # By this session's own hooks: a second terminal can keep the holding fresh too.
    owed_handoff: bool = False
    briefed: int = 0  # The brief that the fields below speak of.
    work: int = 0  # Stretches of one beat's length in which it called tools.
    worked_at: int = 0
    nudged_at: int = 0
    pressed: bool = False  # It was kept from stopping once.
    messages_read: int = 0  # The date of the messages' folder when nothing in it was unheard.
    warned: str = ""  # What it was told is running low, in words with spaces between.

    def since(self, briefed: int) -> "Activity":
        if briefed == self.briefed:
            return self
        return self._replace(briefed=briefed, work=0, worked_at=0, nudged_at=0, pressed=False)

    def gauged(self, percent_used: dict[str, float]) -> "tuple[Activity, list[str]]":
        """With what has newly run low."""
        warned, low = warned_after(self.warned, percent_used)
        return self._replace(warned=warned), low

    def heard(self, live_until: int, rules: LeaseRules) -> "Activity":
        near = abs(live_until - self.live_until) < beat_interval(rules)
        return self if near else self._replace(live_until=live_until)

    def working(self, now: int, rules: LeaseRules) -> "Activity":
        counted = 0 <= now - self.worked_at < beat_interval(rules)
        return self if counted else self._replace(work=self.work + 1, worked_at=now)

    def is_behind(self, now: int, rules: LeaseRules) -> bool:
        age = now - self.briefed
        return self.work > 0 if age >= rules.stale_after else age >= _patience(rules) and self.work >= _ENOUGH_WORK

    def has_worked_long(self, rules: LeaseRules) -> bool:
        """By its tool calls alone: the time that a chat stands idle is no work."""
        return self.work * beat_interval(rules) >= _patience(rules)

    def wants_nudge(self, now: int, rules: LeaseRules) -> bool:
        return self.is_behind(now, rules) and now - self.nudged_at >= _patience(rules)


def load_activity(where: Home) -> Activity:
    return home.recall(where.activity, partial(rebuilt, Activity)) or Activity()


def save_activity(where: Home, activity: Activity) -> None:
    home.save(where.activity, activity._asdict())


def _patience(rules: LeaseRules) -> int:
    return rules.quiet_after // 2
