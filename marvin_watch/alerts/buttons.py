"""One-use buttons for ntfy. What one posts is `1.answer.occasion.expiry.nonce.signature`, and never any text."""

import hmac
import json
import os
import re
from contextlib import suppress
from hashlib import sha256
from typing import Any, NamedTuple

from marvin_watch.alerts.reply_topic import ReplyTopic
from marvin_watch.alerts.wording import Notification
from marvin_watch.base.errors import MarvinError
from marvin_watch.base.times import DAY, HOUR, SECOND
from marvin_watch.project import home
from marvin_watch.project.home import Home
from marvin_watch.system.files import make_folder

LASTS = 12 * HOUR  # As long as ntfy keeps a message.
_REMEMBERED = 7 * DAY  # How long a tap is known after it expires, so that it is refused only once.
_KEY_BYTES = 32
_TAP = re.compile(r"(1\.(ack|pause|stop)\.([0-9a-f]{12})\.([0-9]{1,12})\.([0-9a-f]{12}))\.([0-9a-f]{32})")


class Tap(NamedTuple):
    answer: str
    occasion: str  # Shortened by `digest`.
    expires: int
    nonce: str


def digest(text: str) -> str:
    return sha256(text.encode()).hexdigest()[:12]


class Buttons:
    """The key and the spent buttons share one file, so losing it voids every button and revives none."""

    def __init__(self, where: Home, topic: ReplyTopic) -> None:
        self.topic = topic
        self._file = where.buttons
        saved = None
        with suppress(MarvinError):
            saved = home.load(self._file, _key_and_spent, remedy="")
        self._key, self._spent = saved or (os.urandom(_KEY_BYTES), {})
        if not saved:
            self._save()

    def under(self, notification: Notification, now: int) -> str:
        """ntfy's actions. Every copy of a notification has the same, so that they work once in all."""
        expires = notification.at + LASTS
        if not notification.answers or now >= expires:
            return ""
        actions = []
        for answer in notification.answers:
            nonce = digest(f"{answer} {notification.at} {notification.key}")
            text = f"1.{answer}.{digest(notification.occasion)}.{expires // SECOND}.{nonce}"
            post = {"url": self.topic.address, "method": "POST", "body": f"{text}.{self._signature(text)}"}
            actions.append({"action": "http", "label": answer.capitalize(), **post, "clear": True})
        return json.dumps(actions, separators=(",", ":"))

    def read(self, message: str) -> Tap | None:
        """None unless we signed it."""
        found = _TAP.fullmatch(message.strip())
        if not found or not hmac.compare_digest(found[6], self._signature(found[1])):
            return None
        return Tap(found[2], found[3], int(found[4]) * SECOND, found[5])

    def spend(self, tap: Tap, now: int) -> bool:
        """False if it is spent already. If that cannot be saved this raises, and it is spent while we run."""
        if tap.nonce in self._spent or now >= tap.expires + _REMEMBERED:
            return False
        self._spent = {nonce: expires for nonce, expires in self._spent.items() if now < expires + _REMEMBERED}
        self._spent[tap.nonce] = tap.expires
        self._save()
        return True

    def _signature(self, text: str) -> str:
        return hmac.new(self._key, text.encode(), sha256).hexdigest()[:32]

    def _save(self) -> None:
        make_folder(self._file.parent, 0o700, parents=False)
        home.save(self._file, {"key": self._key.hex(), "spent": self._spent})


def _key_and_spent(document: dict[str, Any]) -> tuple[bytes, dict[str, int]]:
    if len(key := bytes.fromhex(document["key"])) != _KEY_BYTES:
        raise ValueError
    return key, {nonce: int(expires) for nonce, expires in document["spent"].items()}
