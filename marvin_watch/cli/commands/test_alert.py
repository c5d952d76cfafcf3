import time
from argparse import ArgumentParser, Namespace

import anyio

from marvin_watch.alerts import delivery
from marvin_watch.alerts.destinations import Destination, destinations
from marvin_watch.alerts.wording import Notification, compose
from marvin_watch.base.errors import MarvinError
from marvin_watch.policy.alerts import Kind
from marvin_watch.policy.state import Alert
from marvin_watch.project.locate import find_project
from marvin_watch.project.settings import load_settings


def arguments(parser: ArgumentParser) -> None:
    parser.description = f"{parser.description} It goes to escalate_urls too."


def run(args: Namespace) -> int:
    project = find_project(args.folder)
    if not (targets := destinations(load_settings(project.home.config).alerts)):
        raise MarvinError(
            f"No alert URLs are set in {project.home.config}.\n"
            'Add any Apprise URL under [alerts], for example: urls = ["ntfys://ntfy.example.org/my-fleet"]'
        )
    reason = f"This is a test from the watcher {project.agent}. Real alerts will arrive here too."
    letter = compose(Alert(Kind.TEST, "test", time.time_ns(), "test alert", reason), project.name)
    return 0 if anyio.run(_send_to_all, targets, letter) else 1


async def _send_to_all(targets: list[Destination], letter: Notification) -> bool:
    failures = []

    async def send(destination: Destination) -> None:
        failures.append(failure := await delivery.send(destination, letter))
        print(f"{destination.label}: {f'FAILED, {failure}' if failure else 'delivered'}", flush=True)

    async with anyio.create_task_group() as tasks:
        for destination in targets:
            tasks.start_soon(send, destination)
    return not any(failures)
