"""How each service is told a priority, a link and buttons. Apprise takes them only as arguments of the URL."""

from typing import NamedTuple
from urllib.parse import quote, urlencode

from apprise.plugins import N_MGR, url_to_dict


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
