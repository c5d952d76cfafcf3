"""The watcher's state in memory, and on disk for as long as the disk allows."""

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
        self.fault: str | None = None
        self._saved: Saved | None = None
        try:
            self._saved = database.load(self._file)
        except MarvinError as error:
            self.fault = str(error)
        # Writing over a state that we could not read would lose its run and its alerts.
        self._unread = self.fault is not None
        self._events: list[HistoryEvent] = []
        at, policy_state, outbox = self._saved or Saved(now, PolicyState(), Contents())
        self.policy_state = policy_state.shifted(min(now - at, 0))
        self.outbox = Outbox(outbox, destinations)

    def record(self, event: HistoryEvent) -> None:
        self._events.append(event)

    def save(self, now: int, *, always: bool = False) -> None:
        """Sets `fault` if it cannot."""
        self._budgets.catch_up(now)
        if self._budgets.needs_database:
            return
        state, events = Saved(now, self.policy_state, self.outbox.contents), self._events[:]
        unchanged = self._saved is not None and self._saved[1:] == state[1:] and not events and not self.fault
        if unchanged and not always:
            return
        try:
            if not (self._unread and self._file.exists()):
                database.save(self._file, state, events)
                self._saved, self._unread, self.fault = state, False, None
                del self._events[: len(events)]
        except MarvinError as error:
            self.fault = self.fault or str(error)
        del self._events[:-_UNSAVED_EVENTS]
