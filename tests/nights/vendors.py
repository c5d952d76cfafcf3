"""The vendors' side of a night: a server for each account, the deaths that they deal, and a record of each session."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tests.nights.mind import DRAFT, Heard, Mind
from tests.nights.plan import CONTEXT, KILL, LIMIT, Night
from tests.real.clis import full_context, usage_limit
from tests.real.model import Answer, Json, Model, Say, Step, Write

_PAST_THE_MORNING = 4 * 3600


@dataclass
class Session:
    account: "Account"
    mind: Mind
    last_step: Answer | None = None
    edited: float | None = None  # When one of its edits first reached the disk.
    died: float | None = None


class Account(Model):
    def __init__(self, cli: str, vendors: "Vendors") -> None:
        super().__init__()
        self.cli, self._vendors = cli, vendors
        self.spent_until = 0
        self.refused = 0.0  # When it last said so.
        self.is_full = False

    def answer(self, request: Json) -> Step:
        self.requests.append(request)
        return self._vendors.answer(self, request)


class Vendors:
    """A session that is to die does so when it has just written to the file of the second step."""

    def __init__(self, night: Night, root: Path, kill_agents: Callable[[], None]) -> None:
        self.night, self.root, self._kill_agents = night, root, kill_agents
        self.sessions: list[Session] = []
        self._lock = threading.Lock()

    @property
    def deaths(self) -> list[float]:
        return [session.died for session in self.sessions if session.died]

    def answer(self, account: Account, request: Json) -> Step:
        with self._lock:
            heard = Heard(request)
            if refusal := self._refusal(account, heard):
                return refusal
            if not heard.has_tools:
                return Say("Done")
            session = self._session(account, heard)
            if isinstance(wrote := session.last_step, Write):
                self._note_edit(session, wrote)
                if DRAFT.search(wrote.path) and len(self.deaths) < len(self.night.deaths):
                    self._strike(session)
                    return self._refusal(account, heard) or Say("")
            session.last_step = session.mind.answer(heard)
            return session.last_step

    def _refusal(self, account: Account, heard: Heard) -> Step | None:
        if time.time() < account.spent_until:
            account.refused = time.time()
            return usage_limit(account.cli, account.spent_until)
        # Neither the full session nor a request to compact it fits. A fresh start does.
        if account.is_full and (heard.calls or not heard.has_tools):
            return full_context(account.cli)
        return None

    def _session(self, account: Account, heard: Heard) -> Session:
        last = self.sessions[-1] if self.sessions else None
        if not last or last.died or last.account is not account or not last.mind.is_continued_by(heard):
            self.sessions.append(Session(account, Mind(self.root, heard, self.night, attended=not last)))
            account.is_full = False
        return self.sessions[-1]

    def _note_edit(self, session: Session, wrote: Write) -> None:
        file = Path(wrote.path)
        if not session.edited and file.exists() and file.stat().st_mtime > max(self.deaths, default=0):
            session.edited = file.stat().st_mtime

    def _strike(self, session: Session) -> None:
        death = self.night.deaths[len(self.deaths)]
        session.died = time.time()
        if death == LIMIT:
            session.account.spent_until = int(session.died) + (self.night.wait or _PAST_THE_MORNING)
        elif death == CONTEXT:
            session.account.is_full = True
        elif death == KILL:
            self._kill_agents()
