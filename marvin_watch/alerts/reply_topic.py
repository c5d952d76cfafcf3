"""The ntfy topic that buttons post to. The watcher subscribes to it, so it needs no open port."""

import json
import re
from base64 import b64encode
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from io import BufferedReader
from urllib.parse import parse_qsl, unquote, urlsplit

from marvin_watch.alerts.fetching import Lost, fetched
from marvin_watch.base.errors import MarvinError

MAX_LINE_BYTES = 2_048  # A message with all that ntfy adds to it. A tap takes about 250.
_SCHEMES = {"ntfy": "http", "ntfys": "https", "http": "http", "https": "https"}
_FORM = "Write it as ntfys://TOKEN@HOST/TOPIC, with USER:PASSWORD@ or no login in place of TOKEN@ if you like."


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
