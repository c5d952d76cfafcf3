"""The Windows side of `posix.py`."""

import sys

assert sys.platform == "win32"

import msvcrt
import os
import signal
import time
from pathlib import Path
from typing import Any

_NEW_PROCESS_GROUP, _NO_WINDOW = 0x200, 0x8000000

CAREFUL_READ = os.O_RDONLY | os.O_BINARY
DETACHED: dict[str, Any] = {"creationflags": _NEW_PROCESS_GROUP | _NO_WINDOW}
RELOAD_SIGNAL: signal.Signals | None = None
HANG_UP: signal.Signals | None = None
HAS_FILE_MODES = False
SIGNALS_TO_PASS_ON = (signal.SIGINT, signal.SIGBREAK)


def try_lock(descriptor: int, *, shared: bool = False) -> bool:
    try:
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
    except PermissionError:
        return False
    return True


def give_to_folders_owner(new: int | Path, folder: Path) -> None:
    """A new file inherits its folder's access list."""


def is_being_written(file: Path) -> bool:
    return False


def sync_folder(folder: Path) -> None:
    """Windows cannot open a folder to sync it; NTFS journals the rename."""


def elapsed() -> int:
    return time.monotonic_ns()


def in_group(pid: int, leader: int) -> bool:
    """Windows cannot list a group; its members are found as descendants and by their environment."""
    return pid == leader


def in_our_group(pid: int) -> bool:
    """Windows cannot tell."""
    return False


def adopt_orphans() -> None:
    """An orphan keeps the id of its dead parent, and is found only by its environment."""


def reap_orphans_until(child: int) -> None:
    """Windows has no zombies."""


def came_from_keyboard(number: int) -> bool:
    """The console sends both of its signals to every process on it."""
    return True


def notify_service_manager(message: str) -> None:
    """The task scheduler takes no reports."""


def host_name() -> str:
    return os.environ.get("COMPUTERNAME", "windows")
