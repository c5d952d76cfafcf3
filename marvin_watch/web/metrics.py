"""`/metrics`. What is not known has no sample, so that it never reads as zero."""

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime

from prometheus_client import CollectorRegistry, Gauge, generate_latest

from marvin_watch.policy.verdict import State
from marvin_watch.results import Report
from marvin_watch.web.projects import Look

Value = float | datetime | None

_OF_A_PROJECT: dict[str, tuple[str, Callable[[Report], Value]]] = {
    "watcher_running": ("Whether a watcher runs on this machine.", lambda r: r.status.watcher_running),
    "paused": ("Whether launches and death alerts are paused.", lambda r: r.status.paused),
    "finished": ("Whether the last agent in charge said that the work is done.", lambda r: r.finished),
    "needs_you": ("How many things wait on the human.", lambda r: len(r.needs_you)),
    "undelivered_alerts": ("Alerts that could not be sent yet.", lambda r: r.status.undelivered_alerts),
    "last_heard_timestamp_seconds": ("When the agent in charge was last heard.", lambda r: r.status.last_heard),
    "day_runs": ("Runs in the last 24 hours.", lambda r: len(r.runs)),
    "day_deaths": ("Deaths in the last 24 hours.", lambda r: len(r.deaths)),
    "day_dollars": ("What those runs reported in money.", lambda r: r.dollars),
    "day_tokens": ("What those runs reported in tokens.", lambda r: r.tokens),
}


def exposition(looks: Sequence[Look]) -> bytes:
    registry, gauges = CollectorRegistry(), dict[str, Gauge]()
    for look in looks:
        for name, meaning, labels, value in _samples(look):
            if value is not None:
                labels = {"project": look.project.slug, **labels}
                if name not in gauges:
                    gauges[name] = Gauge(f"marvin_watch_{name}", meaning, list(labels), registry=registry)
                gauges[name].labels(**labels).set(value.timestamp() if isinstance(value, datetime) else value)
    return generate_latest(registry)


def _samples(look: Look) -> Iterator[tuple[str, str, dict[str, str], Value]]:
    yield "up", "Whether the project could be read.", {}, look.report is not None
    if report := look.report:
        for state in State:
            yield "state", "1 for the present state.", {"state": state.value}, state == report.status.state
        for name, (meaning, value) in _OF_A_PROJECT.items():
            yield name, meaning, {}, value(report)
        for each in report.status.successors:
            labels = {"successor": each.name}
            yield "successor_running", "Whether it is at work.", labels, each.running
            yield "successor_rest_end_timestamp_seconds", "When its rest ends.", labels, each.resting_until
