"""Emptying an outbox: each destination on its own, in order, with retries."""

from collections import defaultdict
from collections.abc import Callable

import anyio
from anyio.abc import TaskGroup

from marvin_watch.alerts import delivery
from marvin_watch.alerts.destinations import Destination
from marvin_watch.alerts.outbox import Outbox
from marvin_watch.alerts.wording import Notification

LONGEST_WAIT = 300
# After this many failures a letter no longer holds up later ones: the fault may be its own.
_TRIES_IN_ORDER = 3

Report = Callable[[Notification, Destination, str | None], None]


class Lanes:
    """One sending process at a time for each URL, however many projects share it."""

    def __init__(self) -> None:
        self._locks: defaultdict[str, anyio.Lock] = defaultdict(anyio.Lock)
        self._checked: dict[str, str | None] = {}
        self._checking = anyio.Lock()

    async def send(self, destination: Destination, letter: Notification) -> str | None:
        async with self._locks[destination.id]:
            return await delivery.send(destination, letter)

    async def check(self, destination: Destination) -> str | None:
        async with self._checking:
            if destination.id not in self._checked:
                self._checked[destination.id] = await delivery.check(destination)
        return self._checked[destination.id]


class Courier:
    def __init__(self, outbox: Outbox, lanes: Lanes, tasks: TaskGroup, report: Report) -> None:
        self._outbox, self._lanes, self._tasks, self._report = outbox, lanes, tasks, report
        self._busy: dict[Destination, tuple[Notification, anyio.Event]] = {}

    def look(self) -> None:
        """Start on whatever is new in the outbox."""
        for destination in self._outbox.destinations:
            if pending := self._outbox.pending(destination):
                if destination not in self._busy:
                    self._busy[destination] = (pending[-1], anyio.Event())
                    self._tasks.start_soon(self._deliver, destination)
                elif self._busy[destination][0] != pending[-1]:
                    self._busy[destination][1].set()  # A new letter is worth a try now.

    async def _deliver(self, destination: Destination) -> None:
        wait = 1
        while pending := self._outbox.pending(destination):
            news = anyio.Event()
            self._busy[destination] = (pending[-1], news)
            if await self._round(destination, pending):
                wait = 1
                continue
            with anyio.move_on_after(wait):
                await news.wait()
            wait = min(wait * 2, LONGEST_WAIT)
        del self._busy[destination]

    async def _round(self, destination: Destination, pending: list[Notification]) -> bool:
        """Whether all of them were delivered."""
        complete = True
        for letter in pending:
            failure = await self._lanes.send(destination, letter)
            if failure is None:
                self._outbox.mark_sent(letter, destination)
            failures = failure and self._outbox.mark_failed(letter, destination)
            self._report(letter, destination, failure)
            if failures and failures <= _TRIES_IN_ORDER:
                return False
            complete &= not failures
        return complete
