"""The letters that some destination has yet to get. The watcher saves it together with its ledger."""

import threading
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace

from marvin_watch.alerts.destinations import Destination
from marvin_watch.alerts.wording import Notification
from marvin_watch.base.times import DAY

GIVE_UP_AFTER = 7 * DAY
_KEYS_REMEMBERED = 50


@dataclass(frozen=True)
class Item:
    letter: Notification
    sent_to: tuple[str, ...] = ()


@dataclass(frozen=True)
class Contents:
    items: tuple[Item, ...] = ()
    delivered: tuple[str, ...] = ()  # The keys of the latest letters that reached someone.


class Outbox:
    """A letter is addressed to whatever the config names now, so a corrected URL gets what the wrong one missed."""

    def __init__(self, contents: Contents, destinations: list[Destination]) -> None:
        self.contents, self.destinations = contents, destinations
        self._failures: Counter[tuple[str, Notification]] = Counter()
        self._lock = threading.Lock()

    def add(self, letters: Iterable[Notification], now: int) -> None:
        with self._lock:
            items = list(self.contents.items)
            for letter in letters:
                # After an outage, one reminder says as much as twenty.
                if letter.kind == "reminder":
                    items = [item for item in items if item.letter.kind != "reminder"]
                items.append(Item(letter))
            self._keep([item for item in items if now - item.letter.at < GIVE_UP_AFTER])

    def pending(self, destination: Destination) -> list[Notification]:
        return [item.letter for item in self.contents.items if destination in self._awaiting(item)]

    def mark_sent(self, letter: Notification, destination: Destination) -> None:
        with self._lock:
            delivered = (*self.contents.delivered[-_KEYS_REMEMBERED:], letter.key)
            self.contents = replace(self.contents, delivered=tuple(dict.fromkeys(delivered)))
            self._keep(
                replace(item, sent_to=(*item.sent_to, destination.id)) if item.letter == letter else item
                for item in self.contents.items
            )

    def mark_failed(self, letter: Notification, destination: Destination) -> int:
        """How often it has now failed there."""
        with self._lock:
            self._failures[destination.id, letter] += 1
            return self._failures[destination.id, letter]

    def sending(self) -> tuple[str, ...]:
        """The keys of letters that have reached nobody yet but still may at the first try."""
        return tuple(item.letter.key for item in self.contents.items if not item.sent_to and not self._is_stuck(item))

    def is_failing(self) -> bool:
        """Some letter has failed at every destination."""
        return any(not item.sent_to and self._is_stuck(item) for item in self.contents.items)

    def _is_stuck(self, item: Item) -> bool:
        failing = {destination for destination, _ in list(self._failures)}
        return all(destination.id in failing for destination in self._awaiting(item))

    def _awaiting(self, item: Item) -> list[Destination]:
        return [each for each in self.destinations if each.takes(item.letter.audience) and each.id not in item.sent_to]

    def _keep(self, items: Iterable[Item]) -> None:
        self.contents = replace(self.contents, items=tuple(item for item in items if self._awaiting(item)))
        owed = {(each.id, item.letter) for item in self.contents.items for each in self._awaiting(item)}
        self._failures = Counter({key: times for key, times in self._failures.items() if key in owed})
