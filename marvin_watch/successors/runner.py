"""The process of `run`. It ends just after its release, which tells the watcher sooner than a file event does."""

import os
from contextlib import suppress

from marvin_watch.base.errors import MarvinError
from marvin_watch.hooks.processes import is_running
from marvin_watch.project import home
from marvin_watch.project.home import Home


def note_runner(where: Home) -> None:
    with suppress(OSError):
        home.save(where.runner, {"pid": os.getpid()})


def living_runner(where: Home) -> tuple[int, ...]:
    """Its end only wakes the watcher, so an id that has come to mean another process does no harm."""
    with suppress(MarvinError, OSError, OverflowError):
        if (pid := home.load(where.runner, lambda document: int(document["pid"]), remedy="")) and is_running(pid):
            return (pid,)
    return ()
