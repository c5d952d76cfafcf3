"""Whether the human can be told."""

from collections.abc import Iterator

import anyio

from marvin_watch.alerts import delivery
from marvin_watch.alerts.destinations import destinations
from marvin_watch.doctor.finding import Finding, fault, ok, warning
from marvin_watch.project.settings import Alerts


def check_alerts(alerts: Alerts) -> Iterator[Finding]:
    if not alerts.urls:
        yield warning(
            "No alert URLs are set, so alerts go to the watcher's log only.",
            'Add any Apprise URL under [alerts], for example: urls = ["ntfys://ntfy.example.org/my-fleet"]',
        )
    for destination in destinations(alerts):
        if why := anyio.run(delivery.check, destination):
            yield fault(f"{destination.label}: {why}.", "Correct it under [alerts], then: marvin-watch test-alert")
        else:
            yield ok(f"{destination.label} is well formed. `marvin-watch test-alert` tries it.")
