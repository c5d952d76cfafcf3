"""Locks, process groups, signals and clocks on Linux, macOS and WSL."""

import sys

assert sys.platform != "win32"

import contextlib
import fcntl
import os
import signal
import time
from pathlib import Path
from typing import Any

# Do not follow a link, and do not wait for a FIFO's writer.
CAREFUL_READ = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
DETACHED: dict[str, Any] = {"start_new_session": True}
RELOAD_SIGNAL: signal.Signals | None = signal.SIGHUP
HAS_FILE_MODES = True


def try_lock(descriptor: int) -> bool:
    """Lock until the descriptor is closed or the process dies."""
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def elapsed() -> int:
    """A clock that nobody sets, and that runs on while the machine sleeps."""
    if sys.platform == "linux":
        return time.clock_gettime_ns(time.CLOCK_BOOTTIME)
    return time.clock_gettime_ns(time.CLOCK_MONOTONIC)


def in_group(pid: int, leader: int) -> bool:
    with contextlib.suppress(OSError):
        return os.getpgid(pid) == leader
    return False


def host_name() -> str:
    return os.uname().nodename
