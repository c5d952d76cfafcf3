"""The watcher's state in memory, and on disk for as long as the disk allows."""

from dataclasses import replace

from marvin_watch.alerts.outbox import Contents, Destination, Outbox
from marvin_watch.base.errors import MarvinError
from marvin_watch.policy.state import PolicyState
from marvin_watch.project.home import Home
from marvin_watch.state import database
from marvin_watch.state.budget_store import BudgetStore
from marvin_watch.state.database import HistoryEvent, Saved

_UNSAVED_EVENTS = 1_000


class SavedState:
    def __init__(self, home: Home, destinations: list[Destination], budgets: BudgetStore, now: int) -> None:
        self._file, self._budgets = home.database, budgets
        self.policy_state, self.outbox = PolicyState(), Outbox(Contents(), destinations)
        self.fault: str | None = None
        self._saved: Saved | None = None
        self._is_read = False
        self._events: list[HistoryEvent] = []
        self._read(now)

    def record(self, event: HistoryEvent) -> None:
        self._events.append(event)

    def save(self, now: int, *, always: bool = False) -> None:
        """Sets `fault` if it cannot."""
        if not self._is_read:
            self._read(now)
            if self._is_read:
                self._budgets.take_over_former()
        self._budgets.catch_up(now)
        # Writing over a state that we could not read would lose its run and its alerts.
        if self._is_read and not self._budgets.needs_database:
            self._write(now, always)
        del self._events[:-_UNSAVED_EVENTS]

    def _read(self, now: int) -> None:
        """If that succeeds only later, what the human was told meanwhile is kept."""
        try:
            self._saved, self._is_read = database.load(self._file), True
        except MarvinError as error:
            self.fault = self.fault or str(error)
        if not self._saved:
            return
        saved, since = self._saved.policy_state.shifted(min(now - self._saved.at, 0)), self.policy_state
        self.policy_state = replace(
            saved,
            incidents=saved.incidents | since.incidents,
            told=saved.told + since.told,
            waiting=saved.waiting + since.waiting,
            settled_at=max(saved.settled_at, since.settled_at),
            had_fault=saved.had_fault or since.had_fault,
        )
        self.outbox.restore(self._saved.outbox)

    def _write(self, now: int, always: bool) -> None:
        state, events = Saved(now, self.policy_state, self.outbox.contents), self._events[:]
        is_unchanged = self._saved is not None and self._saved[1:] == state[1:] and not events
        if is_unchanged and not (always or self.fault):
            return
        try:
            database.save(self._file, state, events)
        except MarvinError as error:
            self.fault = self.fault or str(error)
        else:
            self._saved, self.fault = state, None
            del self._events[: len(events)]
