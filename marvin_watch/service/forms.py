"""The forms that a service can take, and which one is this system's."""

import sys
from collections.abc import Callable

from marvin_watch.service import container, launchd, systemd, task_scheduler
from marvin_watch.service.manager import Manager
from marvin_watch.service.spec import Service

FORMS: dict[str, Callable[[Service], str]] = {
    "systemd": systemd.render,
    "launchd": launchd.render,
    "windows": task_scheduler.render,
    "container": container.render,
}
MANAGERS: dict[str, Callable[[str], Manager]] = {
    "systemd": systemd.manager,
    "launchd": launchd.manager,
    "windows": task_scheduler.manager,
}
NATIVE = {"darwin": "launchd", "win32": "windows"}.get(sys.platform, "systemd")
