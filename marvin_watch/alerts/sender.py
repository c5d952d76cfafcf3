"""One delivery through Apprise, in a process of its own.

So a server that hangs can be cut off, and the watcher never carries Apprise's memory. The request comes on
standard input, since arguments are public. What is printed is ours, since Apprise's messages can quote the URL.
"""

import json
import logging
import os
import re
import ssl
import sys
import threading
from collections import Counter
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

import apprise
import requests
from apprise.plugins import N_MGR, url_to_dict
from apprise.utils.parse import parse_urls

from marvin_watch.alerts.failure import UNREACHABLE, Blame, Failure, from_error, from_status
from marvin_watch.system import native
from marvin_watch.system.files import make_folder

# Apprise gives up after 4 s, by when a slow server has the notification. `cto=` and `rto=` in a URL still win.
_SECONDS_TO_CONNECT, _SECONDS_TO_ANSWER = 10.0, 25.0
_SECONDS_FOR_STORAGE = 3


# How each service is told a priority, a link and buttons. Apprise takes them only as arguments of the URL.


class Service(NamedTuple):
    argument: str = ""  # For the priority.
    urgent: str = ""
    quiet: str = ""
    link: str = ""
    buttons: str = ""


# By the name of Apprise's plugin. Urgent stops short of the levels that ring until they are answered.
SERVICES = {
    "Anypush": Service("priority", "high", "low", "url"),
    "Bark": Service("level", "timeSensitive", "passive", "click"),
    "Gotify": Service("priority", "high", "moderate"),
    "Growl": Service("priority", "high", "moderate"),
    "ILert": Service("priority", "high", "low", "click"),
    "Join": Service("priority", "high", "moderate"),
    "Lametric": Service("priority", "critical", "info"),
    "Lauther": Service("priority", "high", "low", "click"),
    "Ntfy": Service("priority", "max", "low", "click", "actions"),
    "Opush": Service("level", "timeSensitive", "passive", "click"),
    "PagerTree": Service("urgency", "high", "low"),
    "Pinglet": Service("priority", "urgent", "silent"),
    "Prowl": Service("priority", "high", "moderate"),
    "Pushover": Service("priority", "high", "moderate", "url"),
    "PushSafer": Service("priority", "high", "medium"),
    "PushWard": Service("level", "time-sensitive", "passive", "url"),
    "Trigv": Service("urgency", "time_sensitive", "standard", "url"),
    "YouLMK": Service("priority", "high", "low", "url"),
    **dict.fromkeys(("DBus", "GLib", "Gnome"), Service("urgency", "high", "low")),
}
# Some services have two names for the priority, and some take a priority for each of Apprise's tones.
_OWN_PRIORITY = {"priority", "urgency", "level", "info", "success", "warning", "failure"}


def service_of(url: str) -> tuple[Service, set[str]]:
    """With the arguments that the URL has already."""
    parts = url_to_dict(url)  # type: ignore[no-untyped-call]
    if not parts:
        return Service(), set()
    service = SERVICES.get(N_MGR[parts["schema"]].__name__.removeprefix("Notify"), Service())
    return service, {name for name, value in parts.get("qsd", {}).items() if value}


def with_extras(url: str, priority: str = "", link: str = "", buttons: str = "") -> str:
    """Whatever the user's own URL says wins."""
    service, given = service_of(url)
    level = "" if given & _OWN_PRIORITY else {"urgent": service.urgent, "quiet": service.quiet}.get(priority, "")
    extras = {service.argument: level, service.link: link, service.buttons: buttons}
    query = urlencode(
        {name: text for name, text in extras.items() if name and text and name not in given}, quote_via=quote
    )
    return f"{url}{'&' if '?' in url else '?'}{query}" if query else url


def main() -> Failure | None:
    request = json.load(sys.stdin)
    os.umask(0o077)
    apprise.URLBase.socket_connect_timeout = _SECONDS_TO_CONNECT
    apprise.URLBase.socket_read_timeout = _SECONDS_TO_ANSWER
    storage = _usable(Path(request["storage"])) if request.get("storage") else None
    service = apprise.Apprise(asset=apprise.AppriseAsset(storage_path=str(storage) if storage else None))
    urls, extras = parse_urls(request["url"]), request.get("extras", {})  # type: ignore[no-untyped-call]
    if not urls or not service.add([with_extras(url, **extras) for url in urls]):
        return Failure("Apprise does not accept this URL; check its scheme and parts")
    if "body" not in request:
        return None
    if extras.get("link") and not any(service_of(url)[0].link for url in urls):
        request["body"] += f"\n{extras['link']}"
    targets = _Targets(request["url"], request.get("reached", ()))
    for plugin in service:
        plugin.optional = False  # Or a failure would be reported as a success.
        targets.follow(plugin)
    failure = _notify(service, request)
    for plugin in service:
        plugin.flush_store()
    for file in storage.rglob("*") if storage else ():
        native.give_to_folders_owner(file, file.parent)
    return failure and failure._replace(reached=targets.reached())


def _notify(service: apprise.Apprise, request: dict[str, Any]) -> Failure | None:
    answers = _overhear_http()
    over_http = all("requests" in vars(sys.modules[type(plugin).__module__]) for plugin in service)
    # Opsgenie and Jira take some tones for a change to an open alert. With none open they send nothing, and succeed.
    for tone in (request["tone"], "warning"):
        with apprise.LogCapture(level=logging.DEBUG) as log:  # type: ignore[no-untyped-call]
            result = service.notify(request["body"], request["title"], tone, body_format="text")
            if not result:
                return _explain(answers, log.getvalue())
        if answers or request.get("reached") or not over_http:
            return None
    return Failure("Apprise made no request; check the URL's action", Blame.NOTIFICATION)


def _explain(answers: list[Failure | None], log: str) -> Failure:
    if failure := next(filter(None, reversed(answers)), None):
        return failure
    errors = "\n".join(line for line in log.splitlines() if " - WARNING - " in line or "Exception" in line)
    if "Failed to detect a Telegram user" in errors:
        return Failure("the bot knows no chat; send it a message, or add the chat's id to the URL")
    if reply := re.search(r"\(([45]\d\d), b['\"]", errors):  # As smtplib shows it.
        return Failure(f"the server answered {reply[1]}", Blame.NOTIFICATION)
    if failure := from_error(errors):
        return failure
    return UNREACHABLE if "onnection" in errors else Failure("the service did not take it", Blame.NOTIFICATION)


def _overhear_http() -> list[Failure | None]:
    """How each request goes from now on. The plugins all word that in their own way, or not at all."""
    answers: list[Failure | None] = []
    send = requests.adapters.HTTPAdapter.send

    def trusting(*args: Any, **options: Any) -> requests.Response:
        try:
            return send(*args, **options)
        except requests.exceptions.SSLError as error:
            # Requests knows only its own authorities. These are the system's, or those in SSL_CERT_FILE.
            paths = ssl.get_default_verify_paths()
            if "CERTIFICATE_VERIFY_FAILED" not in str(error) or not (others := paths.cafile or paths.capath):
                raise
            options["verify"] = others
            return send(*args, **options)

    def overheard(*args: Any, **options: Any) -> requests.Response:
        try:
            answer = trusting(*args, **options)
        except OSError as error:
            answers.append(from_error(str(error)) or UNREACHABLE)
            raise
        answers.append(None if answer.ok else from_status(answer.status_code))
        return answer

    requests.adapters.HTTPAdapter.send = overheard  # type: ignore[method-assign]
    return answers


class _Targets:
    """Apprise skips the topics, chats or addresses that have a notification already, but only within one process."""

    def __init__(self, url: str, earlier: list[str]) -> None:
        self._url, self._earlier = url, set(earlier)
        self._owed: Counter[str] = Counter()  # A URL can ask for a notification to be sent in pieces.

    def follow(self, plugin: Any) -> None:
        is_delivered, mark_delivered = plugin.is_delivered, plugin.mark_delivered

        def ask(key: object, per_message: bool = False) -> bool:
            done = self._name(key) in self._earlier or is_delivered(key, per_message)
            # An icon is no target, and nor is the bare object that stands for a whole piece.
            if not done and not per_message and type(key) is not object:
                self._owed[self._name(key)] += 1
            return done

        def mark(key: object, per_message: bool = False) -> None:
            if self._name(key) in self._owed:
                self._owed[self._name(key)] -= 1
            mark_delivered(key, per_message)

        plugin.is_delivered, plugin.mark_delivered = ask, mark

    def reached(self) -> tuple[str, ...]:
        return tuple(self._earlier | {name for name, owed in self._owed.items() if owed <= 0})

    def _name(self, key: object) -> str:
        return sha256(f"{self._url} {key!r}".encode()).hexdigest()[:16]


def _usable(storage: Path) -> Path | None:
    """The notification may be about this very folder: deleted, or on a mount that hangs. Then it goes without."""
    usable = threading.Event()

    def make() -> None:
        with suppress(OSError):
            make_folder(storage, 0o700, parents=False)
            os.listdir(storage)
            usable.set()

    making = threading.Thread(target=make, daemon=True)
    making.start()
    making.join(_SECONDS_FOR_STORAGE)
    return storage if usable.is_set() else None


if __name__ == "__main__":
    failure = main()
    # A watcher that was started before an upgrade reads only the last line.
    print(json.dumps(failure), json.dumps(failure and failure.why), sep="\n")
