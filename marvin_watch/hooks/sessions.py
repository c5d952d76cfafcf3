"""The agent runs that have held Marvin on this machine, as their hooks knew them."""

from contextlib import suppress
from typing import Any, NamedTuple

from marvin_watch.base.account import account_in
from marvin_watch.base.death import Death
from marvin_watch.base.errors import MarvinError
from marvin_watch.memory.ending import Ending, died
from marvin_watch.project import home
from marvin_watch.project.home import Home

_KEPT = 30


class Prompt(NamedTuple):
    """A question or a permission prompt that has opened."""

    since: int
    question: str  # The agent's words, masked and cut: for alerts and pages only.
    asker: str  # The subagent's id.
    call: str  # Empty if the CLI does not say which tool call it is for.
    command: str


class Session(NamedTuple):
    term: str
    agent: str
    vendor: str
    session: str
    transcript: str = ""
    pid: int = 0  # The agent's process; 0 if it is not known.
    token: str = ""
    supervised: bool = False  # A watcher launched it, and records its end.
    earlier: tuple[str, ...] = ()  # Its sessions before each /clear.
    switching: bool = False  # Its session was closed to make way for another.
    ended: bool = False
    stopped: str = ""  # The note of the release that was written for it, which it may undo by carrying on.
    told: str = ""  # The last term that it was told has replaced its own.
    space: str = ""  # Where its process ids mean something. Empty unless they are known to be its CLI's.
    server: int = 0  # The process that runs its turns, if that is not the terminal's.
    account: str = ""  # Its `Account`, as it is spelled.
    prompts: tuple[Prompt, ...] = ()  # The oldest first.
    caught_up: int = 0  # When it was last told what its successors did.

    def ending_by(self, death: Death) -> Ending:
        return died(death.of(account_in(self.account)))

    def has(self, session: str) -> bool:
        return session == self.session or session in self.earlier

    def moved_to(self, session: str) -> "Session":
        earlier = [known for known in (self.session, *self.earlier) if known != session]
        return self._replace(session=session, earlier=tuple(earlier[:_KEPT]), switching=False, ended=False)


# The run that was bound last comes first. Only that one can hold Marvin.
Sessions = tuple[Session, ...]


def run_of(runs: Sessions, session: str) -> Session | None:
    return next((run for run in runs if run.has(session)), None)


def with_first(runs: Sessions, first: Session) -> Sessions:
    return (first, *(run for run in runs if not first.has(run.session)))[:_KEPT]


def with_changed(runs: Sessions, before: Session, after: Session) -> Sessions:
    return tuple(after if run == before else run for run in runs)


def load_sessions(where: Home) -> Sessions:
    with suppress(MarvinError):  # A damaged file is written anew when the holder next calls marvin-watch.
        return home.load(where.sessions, _runs_from, remedy="") or ()
    return ()


def save_sessions(where: Home, runs: Sessions) -> None:
    home.save(where.sessions, {"runs": [run._asdict() for run in runs]})


def _runs_from(document: dict[str, Any]) -> Sessions:
    runs = tuple(
        Session(**{**run, "earlier": tuple(run["earlier"]), "prompts": tuple(map(_prompt, run.get("prompts", ())))})
        for run in document["runs"]
    )
    kinds = list(map(type, Session("", "", "", "")))
    if any(list(map(type, run)) != kinds for run in runs):
        raise TypeError
    return runs


def _prompt(fields: list[Any]) -> Prompt:
    return Prompt(int(fields[0]), *map(str, fields[1:]))
