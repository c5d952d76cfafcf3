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
SIGNALS_TO_PASS_ON = (signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)


def try_lock(descriptor: int, *, shared: bool = False) -> bool:
    """Lock until the descriptor is closed or the process dies. On NFS only a shared lock needs no right to write."""
    try:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def give_to_folders_owner(new: int | Path, folder: Path) -> None:
    """What root makes in a user's folder has to be that user's, or one `sudo` would lock them out."""
    if os.geteuid() == 0 and (owner := folder.stat()).st_uid != 0:
        with contextlib.suppress(OSError):  # Not every file system has owners, or lets root change them.
            os.chown(new, owner.st_uid, owner.st_gid, follow_symlinks=isinstance(new, int))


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


def came_from_keyboard(number: int) -> bool:
    """Then the terminal has sent it to our child as well."""
    if number in (signal.SIGINT, signal.SIGQUIT):
        with contextlib.suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False


def notify_service_manager(message: str) -> None:
    """systemd's sd_notify protocol: one datagram."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        import socket

        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
            manager.setblocking(False)
            manager.sendto(message.encode(), "\0" + address[1:] if address.startswith("@") else address)


def host_name() -> str:
    return os.uname().nodename
