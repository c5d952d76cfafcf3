"""What the watcher does about a keeper that is frozen, dead, or another folder's."""

import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from marvin_watch.base.shapes import rebuilt
from marvin_watch.memory.terms import TOKEN_VARIABLE
from marvin_watch.project import home
from marvin_watch.successors.run_folder import KEEPER_MODULE, Exit, RunFolder
from marvin_watch.system import process_tree
from marvin_watch.system.process import ProcessRef

# A keeper that works has ended its run, or given up on it, well within this.
_SECONDS_TO_OBEY = 3 * process_tree.SECONDS_TO_STOP


class KeeperGuard:
    """For one run. A keeper is known by the lock that it has open, which is true of every release's."""

    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        self._keepers: dict[bool, psutil.Process | None] = {}  # The one that is here, and the one that is not.
        self._asked_at: float | None = None

    def before_lock(self, pid: int) -> None:
        """Only the watcher that started it can know it yet."""
        with suppress(psutil.Error):
            process_tree.thaw(psutil.Process(pid))

    def while_locked(self) -> None:
        """A frozen keeper would hold up every launch, and let its successor run past any limit."""
        if not (keeper := self._find(here=True)):
            return
        process_tree.thaw(keeper)
        if self._folder.stop.exists():
            self._asked_at = self._asked_at or time.monotonic()
            if time.monotonic() - self._asked_at > _SECONDS_TO_OBEY:
                # The orphans first: once their adopter is gone, nothing shows whose they were.
                process_tree.end_all(self._family()._replace(adopter=keeper.pid).members)
                with suppress(psutil.Error):
                    keeper.kill()

    def while_unlocked(self, token: str) -> Exit | None:
        """We hold the lock, so no keeper of ours lives. Nothing of the run may outlive it unwatched."""
        if not self._find(here=False):
            process_tree.end_all(self._family()._replace(mark={TOKEN_VARIABLE: token}).members)
            return Exit(error="lost the process that watched over it, as after a restart of the machine")
        # This folder is a copy. To report an end would release the original's lease, if they share a channel.
        return (
            Exit(error="works on in the folder that this one was copied from") if self._folder.stop.exists() else None
        )

    def _find(self, *, here: bool) -> psutil.Process | None:
        if not ((known := self._keepers.get(here)) and process_tree.is_alive(known)):
            self._keepers[here] = next((each for each in psutil.process_iter() if self._keeps(each, here)), None)
        return self._keepers[here]

    def _keeps(self, process: psutil.Process, here: bool) -> bool:
        lock = self._folder.lock
        with suppress(psutil.Error, OSError):
            files = [Path(file.path) for file in process.open_files()] if is_keeper(process) else []
            return any(file.parts[-2:] == lock.parts[-2:] and file.samefile(lock) == here for file in files)
        return False

    def _family(self) -> process_tree.Family:
        def build(document: dict[str, Any]) -> process_tree.Family:
            leader = rebuilt(ProcessRef, document, birth=document["birth"] or 0.0)
            lives = leader.is_running() if leader.space else _lives_as_older_keeper_noted(leader)
            return process_tree.Family(leader=leader.pid if lives else None, spare=document.get("spare", ()))

        return home.recall(self._folder.process, build) or process_tree.Family()


def is_keeper(process: psutil.Process) -> bool:
    return KEEPER_MODULE in process.cmdline()


def _lives_as_older_keeper_noted(leader: ProcessRef) -> bool:
    """A keeper of release 0.2.0 may still be at work. It noted no space, and the birth as psutil gives it."""
    with suppress(psutil.Error, ValueError):
        return leader.pid > 0 and psutil.Process(leader.pid).create_time() == leader.birth
    return False
