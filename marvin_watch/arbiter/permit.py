"""Until when this machine's term may go on without asking the arbiter. Light: heartbeats and keepers read it."""

import time
from contextlib import suppress
from typing import Any, NamedTuple

from marvin_watch.base.errors import MarvinError
from marvin_watch.project import home
from marvin_watch.project.home import Home
from marvin_watch.system import native


class Permit(NamedTuple):
    """Timed by the machine's uptime, which counts a sleep and which nobody sets."""

    term: str = ""  # Empty while a watcher has won a term and not yet taken the lease.
    token: str = ""
    since: int = 0
    until: int = 0
    ends: int = 0  # `until` as a date, because the uptime starts afresh with the machine.

    def stands(self, uptime: int) -> bool:
        return self.since <= uptime < self.until

    def ends_for(self, term: str) -> int:
        """The date until which it covers this term, by the clocks as they are now."""
        return self.ends_as_of(term, native.elapsed(), time.time_ns())

    def ends_as_of(self, term: str, uptime: int, now: int) -> int:
        if self.term != term or not self.stands(uptime):
            return 0
        # A run with a token cannot outlive its machine, and must not be refused for a step of the clock.
        return now + self.until - uptime if self.token else min(now + self.until - uptime, self.ends)


def load_permit(where: Home, last_read: Permit | None = None) -> Permit | None:
    """None if this machine has nothing to do with an arbiter. If it cannot be read, `last_read` stands, or none."""
    with suppress(MarvinError, OSError):
        return home.load(where.arbiter, lambda document: Permit(*map(_typed, Permit(), document["permit"])), "")
    return last_read or Permit()


def _typed(default: object, value: object) -> Any:
    if type(value) is not type(default):
        raise TypeError
    return value
