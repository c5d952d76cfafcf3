"""One stream of file events for all projects. Events can be lost, so every new start asks for a sweep."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Protocol

import anyio
from watchfiles import Change, awatch

from marvin_watch.base.text import one_line
from marvin_watch.ferryman.fleet import Fleet
from marvin_watch.memory.own_records import FOLDER
from marvin_watch.project.home import user_config_file
from marvin_watch.project.locate import Project

# Milliseconds. A shorter step answers sooner and costs more when idle.
_STEP, _LONGEST_BATCH = 100, 100
# A batch this large may have overflowed the system's queue, which leaves new folders unwatched.
_FLOOD = 2_000
_FIRST_RETRY, _LONGEST_RETRY, _STEADY_AFTER = 0.125, 60, 10

# Each task folder takes one of the user's inotify watches, and Syncthing needs them too.
MOST_WATCHED_TASKS = 20_000
_MATTER = {"", "marvin", "agents", "tasks", "messages", "questions", "handins", "access", "master.json"}


class Places(NamedTuple):
    whole: tuple[str, ...]  # Everything that matters; empty if that is too much to watch.
    core: tuple[str, ...]  # The few folders that are enough to see the holder.
    identity: tuple[int, ...] = ()  # Changes when one of them is replaced by another of the same name.


class Listener(Protocol):
    def on_file(self, path: str) -> None: ...
    def on_gap(self, all_watched: bool) -> None: ...


class FileEvents:
    def __init__(self, expected: int, warn: Callable[[str], None]) -> None:
        self._expected, self._warn = expected, warn
        self._places: dict[Listener, Places] = {}
        self._restart = anyio.Event()
        self._everyone = anyio.Event()
        self._closed = False

    def follow(self, listener: Listener, places: Places) -> None:
        if self._places.get(listener) != places:
            self._places[listener] = places
            self._restart.set()
        if len(self._places) >= self._expected:
            self._everyone.set()

    def forget(self, listener: Listener) -> None:
        if self._places.pop(listener, None):
            self._restart.set()

    def close(self) -> None:
        """Much quicker than cancelling."""
        self._closed = True
        self._restart.set()

    async def run(self) -> None:
        with anyio.move_on_after(5):
            await self._everyone.wait()
        whole, lenient, retry = True, False, _FIRST_RETRY
        while not self._closed:
            self._restart, began = anyio.Event(), anyio.current_time()
            try:
                await self._listen(whole, lenient)
                continue
            except Exception as raised:  # watchfiles has an error of its own, as for a name that is not UTF-8.
                error = raised.exceptions[0] if isinstance(raised, ExceptionGroup) else raised
            if anyio.current_time() - began > _STEADY_AFTER:
                retry = _FIRST_RETRY
            if isinstance(error, PermissionError):
                lenient = True  # Not from the start, because it makes watchfiles keep quiet about the watch limit too.
            elif not isinstance(error, FileNotFoundError):  # For that, its project will name other places.
                if (isinstance(error, OSError) and whole) or retry == _FIRST_RETRY * 8:
                    self._warn(
                        f"File events are limited ({one_line(str(error))}), so the watcher looks more often instead."
                    )
                whole = whole and not isinstance(error, OSError)
            for listener in self._places:
                listener.on_gap(all_watched=False)
            with anyio.move_on_after(retry):
                await self._restart.wait()
            retry = min(retry * 2, _LONGEST_RETRY)

    async def _listen(self, whole: bool, lenient: bool) -> None:
        owners: dict[str, list[Listener]] = {}
        for listener, places in self._places.items():
            for path in (whole and places.whole) or places.core:
                owners.setdefault(path, []).append(listener)
            # It runs only once we wait, and by then the watches are in place.
            listener.on_gap(all_watched=whole and bool(places.whole))
        if not owners:
            await self._restart.wait()
            return
        async for changes in awatch(
            *owners,
            watch_filter=None,
            step=_STEP,
            debounce=_LONGEST_BATCH,
            stop_event=self._restart,
            force_polling=False,
            ignore_permission_denied=lenient,
        ):
            if len(changes) >= _FLOOD or any(change is Change.deleted and path in owners for change, path in changes):
                self._restart.set()
            for path in {path for _, path in changes}:
                above = path
                while above not in owners and above != os.path.dirname(above):
                    above = os.path.dirname(above)
                for listener in owners.get(above, ()):
                    listener.on_file(path)


# Which folders to watch for a project, and which changes in them matter.


def places_of(project: Project, fleet: Fleet, transcript: Path | None, sights: int) -> Places:
    """`sights` counts how often the channel has come back."""
    home = project.home
    local = [home.inbox, home.user_inbox, home.project_inbox, home.term_inbox, home.config, home.secrets]
    local += [home.user_secrets, user_config_file()]
    if transcript:
        local.append(transcript)
    core = [*local, project.channel / "marvin", project.roster]
    whole = [*local, project.channel, *([] if fleet.handins.is_relative_to(project.channel) else [fleet.handins])]
    if fleet.workload().tasks > MOST_WATCHED_TASKS:
        whole = []
    inodes = {}
    for path in (*core, *whole):
        with suppress(OSError):
            inodes[str(path)] = path.stat().st_ino
    watched, fallback = (tuple(str(path) for path in paths if str(path) in inodes) for paths in (whole, core))
    return Places(watched, fallback, (sights, *(inodes[path] for path in watched or fallback)))


def matters(project: Project, path: str) -> bool:
    """Presence files, ledgers, temporary files and our own beacon change often and mean nothing."""
    channel = str(project.channel) + os.sep
    if not path.startswith(channel):
        return not path.endswith(".tmp")
    within = path.removeprefix(channel).replace(os.sep, "/")
    own = within == f"{FOLDER}/watcher.{project.agent}.json"
    return within.partition("/")[0] in _MATTER and not own and not path.endswith(".tmp")
