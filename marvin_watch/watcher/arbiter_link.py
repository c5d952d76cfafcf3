"""The watcher's line to the arbiter. A tick only leaves a request and picks up the last answer; a thread waits."""

import threading
from contextlib import suppress
from dataclasses import replace

from marvin_watch.arbiter.claims import Known, Plea, Reading, load_known, pace_of, update_known
from marvin_watch.arbiter.store import SECONDS, Exchange
from marvin_watch.base.errors import MarvinError, describe
from marvin_watch.base.times import SECOND
from marvin_watch.ferryman.names import fold
from marvin_watch.memory.own_records import write_record
from marvin_watch.memory.survey import Survey
from marvin_watch.policy.evidence import Arbitration
from marvin_watch.policy.plan import KeepKnown, ReadArbiter, Swap
from marvin_watch.project.locate import Project
from marvin_watch.project.trust import read_membership, signer_for
from marvin_watch.state import records
from marvin_watch.state.records import Hearing
from marvin_watch.system import native


class ArbiterLink:
    def __init__(self, project: Project, dry_run: bool) -> None:
        self.project, self.closed = project, False
        self.fault: str | None = None  # Why what we know cannot be kept.
        self._rehearsed = load_known(project.home) if dry_run else None
        self._exchange: Exchange | None = None
        self.state = Arbitration(0, Known(), busy=True)
        self._request: Swap | ReadArbiter = ReadArbiter()
        self._asked, self._lock = threading.Event(), threading.Lock()
        self._asked.set()
        self._swap_failed = 0
        self._noted = True
        self._published: tuple[tuple[str, ...], tuple[str, ...]] = ((), ())

    # For the tick.

    def evidence(self, survey: Survey | None) -> Arbitration:
        state, known = self.state, self._rehearsed or load_known(self.project.home)
        if not (known.machine or self._rehearsed) or self.fault:
            known = self._keep(known, known, probe=True) or known
        keyring, self._noted = survey and survey.membership.keyring, not self.fault
        found = records.read_all(Hearing, self.project, keyring) if keyring else {}
        others = {name: record for name, (record, _) in found.items() if name != fold(self.project.agent)}
        pleas = [plea for name in others if keyring and keyring.trusts(name) for plea in _pleas(others[name].asks)]
        hears = {name: _pleas(record.hears) for name, record in others.items()}
        return replace(state, uptime=native.elapsed(), known=known, pleas=tuple(pleas), hears=hears)

    def keep_known(self, action: KeepKnown) -> bool:
        """False if a command has learned something meanwhile."""
        if self._rehearsed:
            self._rehearsed = action.after
        else:
            self._noted = self._keep(action.before, action.after) == action.after
        return self._noted

    def ask(self, request: Swap | ReadArbiter) -> None:
        with self._lock:
            if not self.state.busy and (self._noted or isinstance(request, ReadArbiter)):
                self._request, self.state = request, replace(self.state, busy=True)
                self._asked.set()

    def publish(self, survey: Survey) -> None:
        """Our plea and our promises, as the disk has them."""
        project, known = self.project, load_known(self.project.home)
        asks = (_spelled(known.plea),) if known.plea else ()
        words = asks, tuple(_spelled(promise.plea) for promise in known.promises)
        if words != self._published:
            record = Hearing(records.VERSION, project.ferryman_id or "", project.agent, survey.now, *words)
            write_record(record, project, survey.membership.keyring)
            self._published = words

    def close(self) -> None:
        self.closed = True
        self._asked.set()

    def _keep(self, before: Known, after: Known, *, probe: bool = False) -> Known | None:
        try:
            if probe and self.fault:  # Only a write shows that it is mended.
                after = after._replace(failed=int(not after.failed))
            known = update_known(self.project.home, lambda found: after if found == before else found)
        except (MarvinError, OSError) as error:
            self.fault = self.fault or f"What the arbiter says cannot be kept: {describe(error)}"
            return None
        self.fault = None
        return known

    # For the thread.

    @property
    def is_asked(self) -> bool:
        return self._asked.is_set()

    @property
    def interval(self) -> int:
        """Between readings that nobody asks for."""
        look = pace_of(self.project.rules).look
        return max(look // 4, min(look, SECOND)) if self.state.failure else look

    def serve(self) -> None:
        """Wait for a request, or for the time of the next reading, and carry it out."""
        self._asked.wait(self.interval / SECOND)
        request = self.take_request()
        if not self.closed:
            self.report(request, *self.carry_out(request))

    def take_request(self) -> Swap | ReadArbiter:
        with self._lock:
            request, self._request = self._request, ReadArbiter()
            self.state = replace(self.state, busy=True)
            self._asked.clear()
        return request

    def report(self, request: Swap | ReadArbiter, reading: Reading | None, failure: str) -> None:
        """Leave the answer for the next tick."""
        before, uptime, look = self.state, native.elapsed(), pace_of(self.project.rules).look
        if isinstance(request, Swap):
            self._swap_failed = uptime if failure else 0
        elif reading and before.reading and self._swap_failed and uptime < self._swap_failed + 2 * look:
            failure = before.failure  # That it can be read does not show that it can be written.
        since = before.failing_since if before.failure else uptime
        self.state = Arbitration(0, Known(), reading, False, uptime, failure, since)

    def carry_out(self, request: Swap | ReadArbiter) -> tuple[Reading | None, str]:
        project = self.project
        try:
            self._exchange = self._exchange or Exchange(project, SECONDS)
            if isinstance(request, ReadArbiter):
                return self._exchange.read(), ""
            signer = signer_for(project, project.agent, read_membership(project).keyring)
            return self._exchange.swap(request.expected, request.claim, signer)[0], ""
        except Exception as error:  # Whatever a client raises, the watcher must live to say so.
            if not isinstance(error, MarvinError | OSError):  # Its words may hold secrets.
                error = MarvinError(f"The arbiter's client failed with {type(error).__name__}.")
            return self.state.reading if isinstance(request, Swap) else None, " ".join(describe(error).split())


def _spelled(plea: Plea) -> str:
    return ":".join(map(str, plea))


def _pleas(spelled: tuple[str, ...]) -> tuple[Plea, ...]:
    found = []
    for machine, *numbers in (each.split(":") for each in spelled):
        with suppress(ValueError, TypeError):
            found.append(Plea(machine, *map(int, numbers)))
    return tuple(found)
