"""What this machine knows of the last term that began on it."""

import os
from typing import TYPE_CHECKING, NamedTuple

from marvin_watch.memory.lease import Lease
from marvin_watch.project import home
from marvin_watch.project.home import Home
from marvin_watch.project.locate import Project

if TYPE_CHECKING:
    from marvin_watch.arbiter.permit import Permit

TOKEN_VARIABLE = "MARVIN_WATCH_TERM"
SUPERVISED_VARIABLE = "MARVIN_WATCH_SUPERVISED"  # Set for a run whose end the watcher records.


class LocalTerm(NamedTuple):
    term: str = ""
    began_from: str | None = None  # Whose page led when it began.
    token: str | None = None  # Tells its run from others that sign with the same name.
    confirmed: bool = False  # That run has written.
    released: bool = False

    def of(self, lease: Lease | None) -> "LocalTerm":
        """Itself if it speaks of this lease. `ferry` can revive a released term, and that is another run."""
        same = lease is not None and lease.term == self.term and (lease.released or not self.released)
        return self if same else LocalTerm()


def new_token() -> str:
    return os.urandom(12).hex()


def own_token() -> str | None:
    return os.environ.get(TOKEN_VARIABLE) or None


def is_supervised() -> bool:
    return os.environ.get(SUPERVISED_VARIABLE) == "1"


def needed_permit(project: Project) -> "Permit | None":
    """None without an arbiter. A successor may not be given its address, and is bound by it all the same."""
    if not (project.arbiter or is_supervised()):
        return None
    from marvin_watch.arbiter.permit import Permit, load_permit

    return load_permit(project.home) or (Permit() if project.arbiter else None)


def load_term(where: Home) -> LocalTerm:
    remedy = "Delete it once no successor is running."
    return home.load(where.term, lambda document: LocalTerm(**document), remedy) or LocalTerm()


def save_term(where: Home, term: LocalTerm) -> None:
    home.save(where.term, term._asdict())
