"""Where alerts go, and the notifications that some destination has yet to get."""

import threading
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING

from marvin_watch.alerts.wording import Notification
from marvin_watch.base.times import DAY
from marvin_watch.ferryman.names import shown
from marvin_watch.policy.state import Audience
from marvin_watch.project.settings import Alerts

if TYPE_CHECKING:
    from marvin_watch.alerts.buttons import Buttons


GIVE_UP_AFTER = 7 * DAY
_KEYS_REMEMBERED = 50


# Where alerts go. A URL is a secret, so a destination is stored and logged under other names.


@dataclass(frozen=True)
class Destination:
    url: str = field(repr=False)
    label: str
    audience: Audience
    storage: Path | None = None  # For what Apprise has to remember, such as a bot's chat or a login.
    link: str = field(default="", repr=False)
    buttons: "Buttons | None" = None

    @property
    def id(self) -> str:
        return sha256(self.url.encode()).hexdigest()[:16]

    def takes(self, audience: Audience) -> bool:
        return Audience.BOTH in (audience, self.audience) or audience is self.audience


def destinations(alerts: Alerts, storage: Path | None = None, buttons: "Buttons | None" = None) -> list[Destination]:
    found: dict[str, Destination] = {}
    link = alerts.web_url.get_secret_value().strip() if alerts.web_url else ""
    for key, audience in (("urls", Audience.USUAL), ("escalate_urls", Audience.ESCALATION)):
        for number, secret in enumerate(getattr(alerts, key), 1):
            url = secret.get_secret_value().strip()
            scheme = shown(url.partition("://")[0], 16) if "://" in url else "no scheme"
            known = found.get(url)
            if known is None:
                found[url] = Destination(url, f"{key} #{number} ({scheme})", audience, storage, link, buttons)
            elif known.audience is not audience:
                found[url] = replace(known, audience=Audience.BOTH)
    return list(found.values())


# The notifications that some destination has yet to get. The watcher saves it together with its state.


@dataclass(frozen=True)
class Item:
    notification: Notification
    sent_to: tuple[str, ...] = ()  # The ids of destinations, and "id/target" where only some targets have it.


@dataclass(frozen=True)
class Contents:
    items: tuple[Item, ...] = ()
    delivered: tuple[str, ...] = ()  # The keys of the latest notifications that reached someone.


class Outbox:
    """A notification goes to whatever the config names now, so a corrected URL gets what the wrong one missed."""

    def __init__(self, contents: Contents, destinations: list[Destination]) -> None:
        self.contents, self.destinations = contents, destinations
        self._failures: Counter[tuple[str, Notification]] = Counter()
        self._lock = threading.Lock()

    def add(self, notifications: Iterable[Notification], now: int) -> None:
        with self._lock:
            items = list(self.contents.items)
            for notification in notifications:
                items = [item for item in items if not _outdates(notification, item.notification)]
                items.append(Item(notification))
            self._keep([item for item in items if now - item.notification.at < GIVE_UP_AFTER])

    def restore(self, earlier: Contents) -> None:
        """Put what an earlier watcher left before what is here."""
        with self._lock:
            items, delivered = self.contents.items, self.contents.delivered
            known = {*delivered, *(item.notification.key for item in items)}
            left = (item for item in earlier.items if item.notification.key not in known)
            self.contents = Contents((*left, *items), (*earlier.delivered, *delivered))

    def pending(self, destination: Destination) -> list[Notification]:
        return [item.notification for item in self.contents.items if destination in self._awaiting(item)]

    def reached(self, notification: Notification, destination: Destination) -> tuple[str, ...]:
        """Those of the destination's targets that have it."""
        item = next((item for item in self.contents.items if item.notification == notification), None)
        return _targets(item, destination) if item else ()

    def mark_sent(self, notification: Notification, destination: Destination) -> None:
        with self._lock:
            self._arrived(notification, destination, [destination.id])

    def mark_failed(self, notification: Notification, destination: Destination, reached: tuple[str, ...] = ()) -> int:
        """How often it has now failed there."""
        with self._lock:
            if reached:
                self._arrived(notification, destination, [f"{destination.id}/{target}" for target in reached])
            self._failures[destination.id, notification] += 1
            return self._failures[destination.id, notification]

    def sending(self) -> tuple[str, ...]:
        """The keys of notifications that have reached nobody yet but still may at the first try."""
        return tuple(
            item.notification.key for item in self.contents.items if not item.sent_to and not self._is_stuck(item)
        )

    def is_failing(self) -> bool:
        """Some notification has failed at every destination."""
        return any(not item.sent_to and self._is_stuck(item) for item in self.contents.items)

    def _arrived(self, notification: Notification, destination: Destination, where: list[str]) -> None:
        delivered = (*self.contents.delivered[-_KEYS_REMEMBERED:], notification.key)
        self.contents = replace(self.contents, delivered=tuple(dict.fromkeys(delivered)))
        items, overtaken = [], False
        for item in reversed(self.contents.items):
            marks = []
            if item.notification == notification:
                marks, overtaken = where, True
            # Skip older news of the same matter, which would arrive last, and what only some targets still lack.
            elif overtaken and (_matter(item.notification) == _matter(notification) or _targets(item, destination)):
                marks = [destination.id]
            items.append(replace(item, sent_to=tuple(dict.fromkeys((*item.sent_to, *marks)))))
        self._keep(reversed(items))

    def _is_stuck(self, item: Item) -> bool:
        failing = {
            each.id
            for other in self.contents.items
            for each in self._awaiting(other)
            if self._failures[each.id, other.notification] and not _targets(other, each)
        }
        return all(destination.id in failing for destination in self._awaiting(item))

    def _awaiting(self, item: Item) -> list[Destination]:
        return [
            each for each in self.destinations if each.takes(item.notification.audience) and each.id not in item.sent_to
        ]

    def _keep(self, items: Iterable[Item]) -> None:
        self.contents = replace(self.contents, items=tuple(item for item in items if self._awaiting(item)))
        owed = {(each.id, item.notification) for item in self.contents.items for each in self._awaiting(item)}
        self._failures = Counter({key: times for key, times in self._failures.items() if key in owed})


def _matter(notification: Notification) -> str:
    """The notifications of an incident all have keys that begin with its kind."""
    return notification.key.partition(":")[0]


def _outdates(new: Notification, old: Notification) -> bool:
    """After an outage one reminder says as much as twenty, and an old all-clear is a false comfort."""
    return old.kind in ("reminder", "all-clear") and new.kind != "escalation" and _matter(old) == _matter(new)


def _targets(item: Item, destination: Destination) -> tuple[str, ...]:
    return tuple(each.partition("/")[2] for each in item.sent_to if each.startswith(f"{destination.id}/"))
