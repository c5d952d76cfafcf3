"""Where alerts go. A URL is a secret, so a destination is stored and logged under other names."""

from dataclasses import dataclass, field, replace
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING

from marvin_watch.channel.names import shown
from marvin_watch.policy.state import Audience
from marvin_watch.project.settings import Alerts

if TYPE_CHECKING:
    from marvin_watch.alerts.buttons import Buttons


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
