"""One-use buttons for ntfy. What one posts is `1.answer.occasion.expiry.nonce.signature`, and never any text."""

import hmac
import json
import os
import re
from base64 import b64encode
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from hashlib import sha256
from io import BufferedReader
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit

from marvin_watch.alerts.fetching import Lost, fetched
from marvin_watch.alerts.wording import Notification
from marvin_watch.base.errors import MarvinError
from marvin_watch.base.times import DAY, HOUR, SECOND
from marvin_watch.project import home
from marvin_watch.project.home import Home
from marvin_watch.system.files import make_folder

MAX_LINE_BYTES = 2_048  # A message with all that ntfy adds to it. A tap takes about 250.
_SCHEMES = {"ntfy": "http", "ntfys": "https", "http": "http", "https": "https"}
_FORM = "Write it as ntfys://TOKEN@HOST/TOPIC, with USER:PASSWORD@ or no login in place of TOKEN@ if you like."

LASTS = 12 * HOUR  # As long as ntfy keeps a message.
_REMEMBERED = 7 * DAY  # How long a tap is known after it expires, so that it is refused only once.
_KEY_BYTES = 32
_TAP = re.compile(r"(1\.(ack|pause|stop)\.([0-9a-f]{12})\.([0-9]{1,12})\.([0-9a-f]{12}))\.([0-9a-f]{32})")


# The ntfy topic that buttons post to. The watcher subscribes to it, so it needs no open port.


@dataclass(frozen=True)
class ReplyTopic:
    address: str = field(repr=False)  # Without the login, since every button holds it.
    authorization: str = field(repr=False)

    def messages(self, patience: float) -> Iterator[str | None]:
        """All that the server has kept, then each as it comes; None for any other sign of life. Blocks.

        It ends when the server hangs up or is silent for `patience` seconds. With no cursor, no tap is skipped.
        """
        with fetched(f"{self.address}/json?since=all", patience, self.authorization) as stream, suppress(OSError):
            for number, event in enumerate(_events(stream)):
                if not number and "event" not in event and "message" not in event:
                    raise Lost("the server does not answer as ntfy does")
                yield str(event["message"]) if "message" in event else None


def _events(stream: BufferedReader) -> Iterator[dict[str, object]]:
    """One that is too long is neither kept nor parsed, and reads as an empty message."""
    begins = True
    while line := stream.readline(MAX_LINE_BYTES):
        is_whole = line.endswith(b"\n")
        if begins and len(line) == MAX_LINE_BYTES and not is_whole:
            yield {"message": ""}
        elif begins and line.strip():
            event = None
            with suppress(ValueError, RecursionError):
                event = json.loads(line)
            yield event if isinstance(event, dict) else {}
        begins = is_whole


def reply_topic(url: str) -> ReplyTopic:
    try:
        parts = urlsplit(url.strip())
        _ = parts.port
    except ValueError:
        raise MarvinError("alerts.reply_url has a host or port that cannot be read.", _FORM) from None
    server, topic = parts.netloc.rpartition("@")[2], parts.path.strip("/")
    arguments = {name.lower(): value for name, value in parse_qsl(parts.query)}
    user, password = unquote(parts.username or ""), unquote(parts.password or "")
    is_token = arguments.get("auth", "").lower() == "token" or not password
    token = arguments.get("token") or ((password or user) if is_token else "")
    faults = {
        "must start with ntfys://, ntfy://, https:// or http://": parts.scheme not in _SCHEMES,
        "must name the server and then the topic": not (parts.hostname and topic),
        "has a host that cannot be read": not re.fullmatch(r"[A-Za-z0-9._:\[\]-]*", server),
        "must name one topic, of up to 64 letters, digits, - and _": not re.fullmatch(r"[\w-]{1,64}", topic, re.ASCII),
        "has a token that cannot be sent": not re.fullmatch("[!-~]*", token),
    }
    if fault := next((fault for fault, applies in faults.items() if applies), None):
        raise MarvinError(f"alerts.reply_url {fault}.", _FORM)
    basic = f"Basic {b64encode(f'{user}:{password}'.encode()).decode()}" if password else ""
    return ReplyTopic(f"{_SCHEMES[parts.scheme]}://{server}/{topic}", f"Bearer {token}" if token else basic)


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
