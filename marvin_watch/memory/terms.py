"""The terms that began on this machine, and the agent of each.

Two documents hold them, because they have different writers. Hooks, `run` and the watcher keep the list of `Term`s,
which is guarded. A command may run in an agent's sandbox, so the little that it must write is the open `LocalTerm`.
"""

import os
from collections.abc import Mapping
from contextlib import suppress
from enum import Enum
from typing import TYPE_CHECKING, Any, NamedTuple

from marvin_watch.base.death import Account, account_in
from marvin_watch.base.shapes import as_document, rebuilt
from marvin_watch.memory import notes
from marvin_watch.memory.ending import Ending
from marvin_watch.memory.lease import Lease
from marvin_watch.project import home
from marvin_watch.project.home import Home
from marvin_watch.project.locate import Project
from marvin_watch.system.process import ProcessRef

if TYPE_CHECKING:
    from marvin_watch.arbiter.permit import Permit

TOKEN_VARIABLE = "MARVIN_WATCH_TERM"
SUPERVISED_VARIABLE = "MARVIN_WATCH_SUPERVISED"  # Set for a run whose end the watcher records.
_TERMS_KEPT, _SESSIONS_KEPT, _CHANGES_KEPT = 50, 30, 20


class StartedBy(Enum):
    HUMAN = "human"
    RUN = "run"  # `run`, `take-back` or `holding()`, which records its end.
    WATCHER = "watcher"  # It is a successor, and the watcher records its end.


class Agent(NamedTuple):
    """What is not known is empty."""

    cli: str = ""
    session: str = ""
    transcript: str = ""
    process: ProcessRef = ProcessRef()  # It has no space unless it is known to be the CLI's own.
    server: ProcessRef = ProcessRef()  # The process that runs its turns, if that is not the terminal's.
    runner: ProcessRef = ProcessRef()  # The process of `run`.
    account: str = ""  # Its `Account`, as it is spelled.
    folder: str = ""  # Where it began.
    started_by: StartedBy = StartedBy.HUMAN
    attended: bool = False  # It is the human's own interactive session, in a project with no fleet.
    restarts: bool = False  # Its CLI starts it again if it crashes.

    @property
    def is_successor(self) -> bool:
        return self.started_by is StartedBy.WATCHER

    @property
    def spends(self) -> Account | None:
        if not self.cli:
            return None
        return account_in(self.account) or Account(self.cli)


class OpenPrompt(NamedTuple):
    """A question or a permission prompt that has opened."""

    since: int
    question: str  # The agent's words, masked and cut: for alerts and pages only.
    asker: str  # The subagent's id.
    call: str  # Empty if the CLI does not say which tool call it is for.
    command: str


class LaunchRecord(NamedTuple):
    """A successor's run, as the session that it replaced is told of it."""

    run: str
    successor: str
    at: int
    edits: bool
    ended: int = 0
    how: str = ""  # In our own words.
    commits: tuple[str, ...] = ()  # Only those made here.
    commit_count: int = 0
    files: tuple[str, ...] = ()
    file_count: int = 0


class Term(NamedTuple):
    """One agent's hold on the lease. Sessions that sign alike can take one term from each other, and share its id."""

    id: str  # As `Lease.term`.
    signer: str  # The name on the lease.
    began: int
    agent: Agent
    token: str = ""
    ending: Ending | None = None  # The release that was written for its session, which may undo it by carrying on.
    launch: LaunchRecord | None = None

    # What only hooks show.
    hooked: bool = False
    earlier: tuple[str, ...] = ()  # Its sessions before each /clear.
    switching: bool = False  # Its session was closed to make way for another.
    closed: bool = False  # Its session has ended.
    prompts: tuple[OpenPrompt, ...] = ()  # The oldest first.
    told: str = ""  # The last term that it was told has replaced it.
    caught_up: int = 0  # When it was last told what its successors did.

    def has(self, session: str) -> bool:
        return self.hooked and (session == self.agent.session or session in self.earlier)

    def moved_to(self, session: str) -> "Term":
        earlier = [known for known in (self.agent.session, *self.earlier) if known != session]
        agent = self.agent._replace(session=session)
        return self._replace(agent=agent, earlier=tuple(earlier[:_SESSIONS_KEPT]), switching=False, closed=False)


class Terms(tuple[Term, ...]):
    """The latest first."""

    @property
    def bound(self) -> Term | None:
        """The latest that has hooks. Of all hooked sessions, only its can hold Marvin."""
        return next((term for term in self if term.hooked), None)

    def bound_to(self, session: str) -> Term | None:
        return self.bound if self.bound and self.bound.has(session) else None

    def of_session(self, session: str) -> Term | None:
        return next((term for term in self if term.has(session)), None)

    def of_lease(self, lease: Lease) -> Term | None:
        return next((term for term in self if term.id == lease.term), None)

    def unhooked(self, token: str) -> Term | None:
        """The term that `run` or the watcher began with this token, while no hook has spoken for it."""
        return next((term for term in self if token and term.token == token and not term.hooked), None)

    def with_first(self, first: Term, instead_of: Term | None = None) -> "Terms":
        """A session belongs to one term, so an earlier one that it leaves is kept only for its launch."""
        terms = [first]
        for term in self:
            if term == instead_of:
                continue
            if not first.has(term.agent.session):
                terms.append(term)
            elif term.launch:
                terms.append(term._replace(hooked=False))
        return Terms(terms[:_TERMS_KEPT])

    def with_changed(self, before: Term, after: Term) -> "Terms":
        return Terms(after if term == before else term for term in self)


def load_terms(where: Home) -> Terms:
    def build(document: dict[str, Any]) -> Terms:
        return Terms(
            rebuilt(Term, term, ending=notes.read(term.get("ending", "")).ending) for term in document["terms"]
        )

    return home.recall(where.terms, build) or Terms()


def save_terms(where: Home, terms: Terms) -> None:
    """Call with the home's lock held, as for `note_start`. An ending is stored as the note that was written for it."""
    documents = [as_document(term) | {"ending": notes.spell(term.ending) if term.ending else ""} for term in terms]
    home.save(where.terms, {"terms": documents})


def note_start(where: Home, term: Term) -> None:
    """For `run` and the watcher, before they start the agent."""
    with suppress(OSError):  # No reason to leave the work undone.
        terms = load_terms(where)
        save_terms(where, terms.with_first(term, instead_of=terms.unhooked(term.token)))


def note_end(where: Home, how: str, ended: Mapping[str, Any], now: int) -> None:
    """`ended` has the fields of the history's event for a successor's run. The run's own words are left there."""
    with where.lock():
        terms = load_terms(where)
        for term in terms:
            if term.launch and term.launch.run == ended["run"]:
                commits = ended.get("commits", ())[-_CHANGES_KEPT:]
                launch = term.launch._replace(
                    ended=now,
                    how=how,
                    commits=tuple(f"{commit['id']} {commit['subject']}" for commit in commits),
                    commit_count=ended.get("commit_count", 0),
                    files=tuple(ended.get("files_changed", ())[:_CHANGES_KEPT]),
                    file_count=ended.get("file_count", 0),
                )
                save_terms(where, terms.with_changed(term, term._replace(launch=launch)))


class LocalTerm(NamedTuple):
    """What the commands know of the last term that began here."""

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


def load_local_term(where: Home) -> LocalTerm:
    remedy = "Delete it once no successor is running."
    return home.load(where.term, lambda document: LocalTerm(**document), remedy) or LocalTerm()


def save_local_term(where: Home, term: LocalTerm) -> None:
    # The copy first: `git clean` may take this file and leave the holding that follows. A release comes after its own.
    if where.owner and not term.released:
        with suppress(OSError):  # In a sandbox.
            home.save(where.copy_of(where.term), term._asdict())
    home.save(where.term, term._asdict())
