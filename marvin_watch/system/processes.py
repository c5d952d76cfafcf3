"""Other processes: their names, and which have a lock file open. That is slow, so only a busy lock is asked about."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil


def program_name(process: psutil.Process) -> str:
    """In lower case, and without ".exe"."""
    try:
        name = process.name()
    except OSError:  # psutil passes on the errors of Windows that it does not know.
        name = os.path.basename(next(iter(process.cmdline()), ""))
    return name.lower().removesuffix(".exe")


def describe(process: psutil.Process) -> str:
    """Never with its arguments, which may hold a brief or a secret."""
    with suppress(psutil.Error, OSError):
        return f"process {process.pid} ({process.name()})"
    return f"process {process.pid}"


def thaw(process: psutil.Process) -> None:
    """Undo Ctrl-Z or SIGSTOP. Unlike a kill, this lets it finish what it was writing."""
    with suppress(psutil.Error):
        if process.status() == psutil.STATUS_STOPPED:
            process.resume()


def thaw_users_of(lock: Path) -> None:
    for process in _users_of(lock, only_stopped=True):
        thaw(process)


def name_users_of(lock: Path) -> str:
    return " or ".join(map(describe, _users_of(lock, only_stopped=False)))


def _users_of(lock: Path, *, only_stopped: bool) -> Iterator[psutil.Process]:
    path = os.path.realpath(lock)
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            suspect = process.pid != os.getpid() and (not only_stopped or process.status() == psutil.STATUS_STOPPED)
            if suspect and any(file.path == path for file in process.open_files()):
                yield process
