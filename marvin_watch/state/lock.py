"""One watcher for a project and machine. Its lock file also says which process that is, and when it last ticked."""

import os
from contextlib import ExitStack, suppress

from marvin_watch.base.errors import MarvinError
from marvin_watch.project.home import Home
from marvin_watch.system.files import LockBusy, is_locked, locked
from marvin_watch.system.process import is_our_space, process_space


class Displaced(MarvinError):
    """The folder that was locked is no longer at the project's path."""


class WatcherLock:
    def __init__(self, home: Home) -> None:
        self._home, self._file, self._closing = home, home.watcher_lock, ExitStack()
        self._left_at: int | None = None  # The file's time when we let go of it.
        self.last_watched = last_watched(home)
        home.create()
        try:
            self._take()
        except LockBusy:
            process = f" (process {pid})" if (pid := watcher_pid(home)) else ""
            raise MarvinError(
                f"A watcher is already running for {home.folder.parent}{process}. "
                "`marvin-watch status` shows what it sees."
            ) from None

    def check(self) -> bool:
        """Whether the folder has just come back. Raises Displaced, and lets go, while it is away.

        A lock on a file that was moved would keep out the watcher of the new place, and let a second into the old.
        """
        try:
            found = self._file.stat()
        except (FileNotFoundError, NotADirectoryError):
            found = None
        except OSError:
            return False  # The tick has words for a disk that fails.
        if found and found.st_ino == self._inode:
            if self._left_at is None:
                return False
            # Only if no other watcher has had it: the budget on disk would be newer than ours.
            if found.st_mtime_ns == self._left_at:
                with suppress(LockBusy):
                    self._take()
                    return True
        if self._left_at is None:
            self._left_at = os.fstat(self._descriptor).st_mtime_ns
            self.close()
        raise Displaced(f"{self._home.folder} was moved, deleted or replaced, so nothing is watched or launched.")

    def close(self) -> None:
        self._closing.close()

    def _take(self) -> None:
        self._descriptor = self._closing.enter_context(locked(self._file, patience=0.3))
        self._inode, self._left_at = os.fstat(self._descriptor).st_ino, None
        with suppress(OSError):  # A full disk must not keep the watcher from starting.
            os.write(self._descriptor, os.fsencode(f"{os.getpid():<20}\n{process_space()}\n"))


def is_watched(home: Home) -> bool:
    return home.exists() and is_locked(home.watcher_lock)


def watcher_pid(home: Home) -> int | None:
    """For people to read, and stale unless the lock is held.

    None for a watcher in a container, whose id names another process here. Windows does not let us read a locked file.
    """
    with suppress(OSError, ValueError):
        pid, space, *_ = os.fsdecode(home.watcher_lock.read_bytes()).split("\n")
        if not space or is_our_space(space):  # Release 0.1.0 wrote only the id.
            return int(pid)
    return None


def last_watched(home: Home) -> int | None:
    """When a watcher last ticked here, even one that was killed."""
    with suppress(OSError):
        return home.watcher_lock.stat().st_mtime_ns
    return None
