"""The processes above this one. Every heartbeat asks, so on Linux it reads /proc and spares itself psutil."""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from marvin_watch.system import native

IS_CHEAP = sys.platform == "linux"


class Process(NamedTuple):
    pid: int
    parent: int
    birth: float  # With the id, this names a process for good.
    argv: list[str]


def process(pid: int) -> Process | None:
    """None if it has ended, or is hidden from us."""
    return _from_proc(pid) if IS_CHEAP else _from_psutil(pid)


def ancestors() -> Iterator[Process]:
    """The nearest first."""
    pid, seen = os.getppid(), set()
    while pid not in seen and (found := process(pid)):
        yield found
        seen.add(pid)
        pid = found.parent


def process_space() -> str:
    """A container or a sandbox sees the same files as the agent, but other process ids."""
    with suppress(OSError):
        return f"{native.host_name()} {os.readlink('/proc/self/ns/pid')}"
    return native.host_name()


def _from_proc(pid: int) -> Process | None:
    with (
        suppress(OSError, IndexError),
        open(f"/proc/{pid}/stat", "rb") as stat,
        open(f"/proc/{pid}/cmdline", "rb") as argv,
    ):
        fields = stat.read().rpartition(b")")[2].split()
        if fields[0] != b"Z":
            return Process(pid, int(fields[1]), int(fields[19]), os.fsdecode(argv.read(4096)).split("\0"))
    return None


def _from_psutil(pid: int) -> Process | None:
    import psutil

    with suppress(psutil.Error, OSError, ValueError, OverflowError):
        if (found := psutil.Process(pid)).status() != psutil.STATUS_ZOMBIE:
            return Process(pid, found.ppid(), found.create_time(), found.cmdline())
    return None
