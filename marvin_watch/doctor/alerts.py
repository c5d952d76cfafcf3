"""Whether the human can be told."""

from collections.abc import Iterator

import anyio

from marvin_watch.alerts import delivery
from marvin_watch.alerts.destinations import destinations
from marvin_watch.base.errors import MarvinError
from marvin_watch.doctor.finding import Finding, fault, ok, warning
from marvin_watch.project.settings import Alerts


def check_alerts(alerts: Alerts) -> Iterator[Finding]:
    if not alerts.urls:
        yield warning(
            "No alert URLs are set, so alerts go to the watcher's log only.",
            "Add any Apprise URL, for example: marvin-watch init --notify ntfys://ntfy.example.org/my-fleet",
        )
    for destination in destinations(alerts):
        if why := anyio.run(delivery.check, destination):
            yield fault(f"{destination.label}: {why}.", "Correct it under [alerts], then: marvin-watch test-alert")
        else:
            yield ok(f"{destination.label} is well formed. `marvin-watch test-alert` tries it.")
    if alerts.reply_url:
        yield _check_reply_url(alerts.reply_url.get_secret_value(), [each.url for each in destinations(alerts)])


def _check_reply_url(url: str, alert_urls: list[str]) -> Finding:
    from marvin_watch.alerts.reply_topic import reply_topic

    try:
        reply_topic(url)
    except MarvinError as error:
        return fault(error.cause, error.remedy)
    if not any(each.lower().startswith(("ntfy://", "ntfys://", "https://ntfy.sh/")) for each in alert_urls):
        return warning("reply_url is set, but only alerts to ntfy carry buttons.", "Add an ntfy topic to alerts.urls.")
    return ok("reply_url is well formed. Whoever can read the topic of the alerts can press their buttons.")
