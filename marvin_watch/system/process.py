"""Knowing a process: what it is, which are above this one, and whether one that was noted still lives.

Every heartbeat asks, so on Linux this reads /proc and spares itself psutil.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from marvin_watch.system import native
from marvin_watch.system.files import is_locked

if TYPE_CHECKING:
    import psutil

IS_CHEAP = sys.platform == "linux"


class ProcessRef(NamedTuple):
    """A process as we store it. What is not known is empty."""

    pid: int = 0
    birth: float = 0.0  # Ids are used again, so only both together name a process.
    space: str = ""  # Where the id means this process: see `process_space`.
    lock: str = ""  # A file that it alone keeps locked. That can be seen even from inside a sandbox.

    @property
    def is_visible(self) -> bool:
        """Whether its id means the same here."""
        return bool(self.pid) and is_our_space(self.space)

    def has_ended(self) -> bool:
        """True only if that can be seen from here. In doubt a process lives."""
        if self.lock:
            with suppress(OSError):
                return not is_locked(Path(self.lock))
        return self.is_visible and not self.is_found()

    def is_running(self) -> bool:
        """True only if that can be seen from here."""
        return bool(self.lock or self.is_visible) and not self.has_ended()

    def is_found(self) -> bool:
        """Whether a process here has its id and birth, wherever it was noted."""
        found = look_up(self.pid)
        if found is None:
            return False
        return found.birth == self.birth or not (found.birth and self.birth)


class ProcessInfo(NamedTuple):
    """A living process, as the system shows it now."""

    pid: int
    parent: int
    birth: float
    name: str  # In lower case, and without ".exe".
    argv: list[str]

    def ref(self) -> ProcessRef:
        return ProcessRef(self.pid, self.birth, process_space())


def look_up(pid: int) -> ProcessInfo | None:
    """None if it has ended, or is hidden from us."""
    return _from_proc(pid) if IS_CHEAP else _from_psutil(pid)


def ref_to(pid: int) -> ProcessRef:
    """Empty if it has ended already."""
    found = look_up(pid)
    return found.ref() if found else ProcessRef()


def ancestors(of: ProcessInfo | None = None) -> Iterator[ProcessInfo]:
    """Of this process unless another is given, the nearest first."""
    pid, seen = of.parent if of else os.getppid(), set()
    while pid not in seen and (found := look_up(pid)):
        yield found
        seen.add(pid)
        pid = found.parent


def process_space() -> str:
    """The host's name, the namespace of process ids, and the boot.

    A container, a sandbox or another machine can see the same files as the agent, but has other process ids.
    """
    namespace = ""
    with suppress(OSError):
        namespace = os.readlink("/proc/self/ns/pid")
    return f"{native.host_name()} {namespace} {native.boot_id()}"


def is_our_space(space: str) -> bool:
    """A machine is known by its name after a restart, and by its boot after a network has given it another name."""
    host, namespace, boot, *_ = [*space.split(" "), "", ""]  # An earlier release noted fewer parts.
    our_host, our_namespace, our_boot, *_ = process_space().split(" ")
    same_machine = host == our_host or (boot != "" and boot == our_boot)
    return space != "" and same_machine and namespace == our_namespace


def program_name(process: "psutil.Process") -> str:
    """As in `ProcessInfo.name`."""
    try:
        name = process.name()
    except OSError:  # psutil passes on the errors of Windows that it does not know.
        name = os.path.basename(next(iter(process.cmdline()), ""))
    return name.lower().removesuffix(".exe")


def _from_proc(pid: int) -> ProcessInfo | None:
    with (
        suppress(OSError, IndexError),
        open(f"/proc/{pid}/stat", "rb") as stat,
        open(f"/proc/{pid}/cmdline", "rb") as command,
    ):
        name, _, rest = os.fsdecode(stat.read()).partition("(")[2].rpartition(")")
        fields = rest.split()
        if fields[0] != "Z":
            argv = os.fsdecode(command.read(4096)).rstrip("\0").split("\0")
            return ProcessInfo(pid, int(fields[1]), float(fields[19]), name.lower().removesuffix(".exe"), argv)
    return None


def _from_psutil(pid: int) -> ProcessInfo | None:
    import psutil

    found = ProcessInfo(pid, 0, 0.0, "", [])
    try:
        process = psutil.Process(pid)
        if process.status() == psutil.STATUS_ZOMBIE:
            return None
        found = found._replace(birth=process.create_time())
        parent = process.parent()  # Unlike `ppid`, it is not misled by an id that Windows has used again.
        found = found._replace(parent=parent.pid if parent else pid, name=program_name(process))
        return found._replace(argv=process.cmdline())
    except (psutil.AccessDenied, OSError):
        return found  # It lives, and this is all that we may know of it.
    except (psutil.Error, ValueError, OverflowError):
        return None
