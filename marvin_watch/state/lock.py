"""One watcher for a project and machine. Its lock file also says which process that is, and when it last ticked."""

import os
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from marvin_watch.base.errors import MarvinError
from marvin_watch.project.home import Home, owner_at
from marvin_watch.project.worktrees import Worktree
from marvin_watch.system.files import LockBusy, is_locked, locked
from marvin_watch.system.process import is_our_space, process_space

_SECONDS_TO_REMOVE = 30


class Displaced(MarvinError):
    """The folder that was locked is no longer at the project's path."""


class Away(Displaced):
    """A worktree has lost our folder, and may be about to go."""


class WatcherLock:
    """Two locks. The one in the state folder outlasts `git clean`; the open one is seen by older releases too."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._state_lock, self._open_lock = _Lock(), _Lock()
        self._left_at: int | None = None  # The time of the state folder's lock when we let go of it.
        self.last_watched = last_watched(home)
        home.create()
        try:
            if home.is_old:
                from marvin_watch.project.migration import migrate

                migrate(home)  # It says why, if it cannot.
            if home.is_old:
                raise LockBusy("The migration waits for an older watcher.")
            if not home.owner:
                home.begin_state()  # To hear why it could not be made.
            self._folder = owner_at(home.root)
            self._state_lock.take(home.state_lock)
            self._open_lock.take(home.watcher_lock)
        except LockBusy:
            self.close()
            process = f" (process {pid})" if (pid := watcher_pid(home)) else ""
            raise MarvinError(
                f"A watcher is already running for {home.root}{process}. `marvin-watch status` shows what it sees."
            ) from None

    def check(self) -> bool:
        """Whether `.marvin-watch/` has just come back. Raises Displaced, and lets go, while the project is away.

        The locks of a project that was moved would keep out the watcher of the new place.
        """
        try:
            if self._is_in_place():
                return self._hold()
        except (FileNotFoundError, NotADirectoryError, LockBusy):
            pass
        except OSError:
            return False  # The tick has words for a disk that fails.
        if self._left_at is None:
            self._left_at = self._state_lock.modified()
            self.close()
        what = self._home.folder if self._state_lock.is_at(self._home.state_lock) else self._home.state
        raise Displaced(f"{what} was moved, deleted or replaced, so nothing is watched or launched.")

    @property
    def is_held(self) -> bool:
        return self._left_at is None

    def close(self) -> None:
        self._open_lock.close()
        self._state_lock.close()

    def _is_in_place(self) -> bool:
        home = self._home
        is_ours = self._folder.is_same_folder(owner_at(home.root)) and home.linked_name() in (None, home.state.name)
        return is_ours and self._state_lock.is_at(home.state_lock)

    def _hold(self) -> bool:
        home, was_away = self._home, self._left_at is not None
        if was_away:
            if home.state_lock.stat().st_mtime_ns != self._left_at:
                raise LockBusy("Another watcher has had it, so the budget on disk is newer than ours.")
            self._state_lock.take(home.state_lock)
            self._left_at = None
        home.create()
        if not was_away and self._open_lock.is_at(home.watcher_lock):
            return False
        self._open_lock.take(home.watcher_lock)
        return True


class WorktreeLock:
    """The project's lock covers its worktrees."""

    def __init__(self, projects: WatcherLock, home: Worktree) -> None:
        self._projects, self._home = projects, home
        self.last_watched = projects.last_watched if home.database.exists() else None
        self._missed_at: float | None = None
        home.create()

    def check(self) -> bool:
        """As `WatcherLock.check`."""
        if not (self._projects.is_held and self._home.is_there):
            raise Displaced(f"{self._home.root} is no longer a worktree of the project.")
        if not self._home.gitignore.exists():
            # Git cannot remove a worktree in which we make files. After `git clean`, the next hook brings them back.
            self._missed_at = self._missed_at or time.monotonic()
            if time.monotonic() < self._missed_at + _SECONDS_TO_REMOVE:
                raise Away(f"{self._home.folder} is gone.")
        with suppress(OSError):  # The tick has words for a disk that fails.
            self._home.create()
        came_back, self._missed_at = self._missed_at is not None, None
        return came_back


class _Lock:
    def __init__(self) -> None:
        self._closing, self._descriptor, self._inode = ExitStack(), -1, 0

    def take(self, file: Path) -> None:
        self.close()
        self._descriptor = self._closing.enter_context(locked(file, patience=0.3))
        self._inode = os.fstat(self._descriptor).st_ino
        with suppress(OSError):  # A full disk must not keep the watcher from starting.
            os.write(self._descriptor, os.fsencode(f"{os.getpid():<20}\n{process_space()}\n"))

    def is_at(self, file: Path) -> bool:
        with suppress(FileNotFoundError, NotADirectoryError):
            return file.stat().st_ino == self._inode
        return False

    def modified(self) -> int:
        return os.fstat(self._descriptor).st_mtime_ns

    def close(self) -> None:
        self._closing.close()


def is_watched(home: Home) -> bool:
    return home.main.exists() and is_locked(home.watcher_lock)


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
