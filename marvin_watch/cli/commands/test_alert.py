import time
from argparse import ArgumentParser, Namespace

import anyio

from marvin_watch.alerts import delivery
from marvin_watch.alerts.destinations import Destination, destinations
from marvin_watch.alerts.wording import Notification, compose
from marvin_watch.base.errors import MarvinError
from marvin_watch.base.text import plain
from marvin_watch.policy.alerts import Kind
from marvin_watch.policy.state import Alert
from marvin_watch.project.in_force import config_to_report, other_variables
from marvin_watch.project.locate import Project, find_project
from marvin_watch.project.settings import Settings
from marvin_watch.state.lock import is_watched


def arguments(parser: ArgumentParser) -> None:
    parser.description = f"{parser.description}\n\nIt goes to escalate_urls too, and exits 1 if an address fails."


def run(args: Namespace) -> int:
    project, settings, _ = config_to_report(find_project(args.folder))
    unwatched = "No watcher is running, so no real alert is sent from here. Start one: marvin-watch service install"
    for doubt in (project.config_warning, other_variables(project.home) if is_watched(project.home) else unwatched):
        if doubt:
            print(plain(doubt), flush=True)
    return 0 if send_test(project, settings) and not project.config_fault else 1


def send_test(project: Project, settings: Settings) -> bool:
    """Whether it reached every destination."""
    if not (targets := destinations(settings.alerts, project.home.apprise)):
        raise MarvinError(
            f"No alert URLs are set in {project.home.config}.\n"
            'Run `marvin-watch init`, or add under [alerts]: urls = ["ntfys://ntfy.example.org/my-fleet"]'
        )
    reason = f"This is a test from the watcher {project.agent}. Real alerts will arrive here too."
    notification = compose(Alert(Kind.TEST, "test", time.time_ns(), "test alert", reason), project.name)
    return anyio.run(_send_to_all, targets, notification)


async def _send_to_all(targets: list[Destination], notification: Notification) -> bool:
    failures = []

    async def send(destination: Destination) -> None:
        failures.append(failure := await delivery.send(destination, notification))
        print(f"{destination.label}: {f'FAILED, {failure}' if failure else 'delivered'}", flush=True)

    async with anyio.create_task_group() as tasks:
        for destination in targets:
            tasks.start_soon(send, destination)
    return not any(failures)
