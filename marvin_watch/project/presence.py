"""Whether a watcher was asked for, and whether the one that runs can still do its job."""

import os
import re
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import marvin_watch
from marvin_watch.base.errors import MarvinError
from marvin_watch.base.shapes import as_document, rebuilt
from marvin_watch.project import home
from marvin_watch.project.home import Home, user_state_for
from marvin_watch.system.files import is_locked, real_path, remove_file
from marvin_watch.system.process import IS_CHEAP, ProcessRef, ref_to

SECONDS_BETWEEN_PULSES = 60
_PULSES_MISSED = 5


class Running(NamedTuple):
    """What a watcher says of itself."""

    process: ProcessRef
    version: str
    python: str
    package: str  # A file of its code.
    installed: int  # That file's time.
    on_demand: bool  # `run` or a hook started it.
    alone: bool  # It watches no other project.

    def flaw(self) -> str | None:
        """It loads code and starts keepers long after it began, so it needs its installation as it was."""
        if not os.path.exists(self.python) or _time_of(self.package) != self.installed:
            return "marvin-watch was removed or installed anew since it started"
        if self.on_demand and _numbers(self.version) < _numbers(marvin_watch.__version__):
            return f"it is of the older version {self.version}"
        return None


def note_running(where: Home, *, on_demand: bool, alone: bool) -> None:
    package, version = marvin_watch.__file__, marvin_watch.__version__
    this = Running(ref_to(os.getpid()), version, sys.executable, package, _time_of(package), on_demand, alone)
    note_pulse(where)
    with suppress(OSError):
        home.save(where.running_watcher, {"watcher": as_document(this)})
        remove_file(where.starting_watcher)


def note_pulse(where: Home) -> None:
    with suppress(OSError):
        where.watcher_pulse.touch()


def running(where: Home) -> Running | None:
    """None too for a watcher of an earlier release, and for one in a container."""
    noted = _noted(where)
    return noted if noted and noted.process.is_running() else None


def _noted(where: Home) -> Running | None:
    with suppress(MarvinError, OSError):
        return home.load(where.running_watcher, lambda document: rebuilt(Running, document["watcher"]), remedy="")
    return None


def has_pulse(where: Home) -> bool:
    last = _time_of(str(where.watcher_pulse))
    return not last or time.time() - last / 1e9 < _PULSES_MISSED * SECONDS_BETWEEN_PULSES


def flaw_of_watcher(where: Home) -> str | None:
    if where.is_old and is_locked(where.watcher_lock):
        return "it is of an earlier release, which sees neither your sessions nor the tasks"
    if not (watcher := running(where)):
        return None
    return watcher.flaw() or (None if has_pulse(where) else "it has stood still for minutes")


def is_wanted(where: Home) -> bool:
    return bool(where.owner) and where.wanted_watcher.exists()


def needs_watcher(where: Home) -> bool:
    """One was asked for, and it is missing or can be replaced by a better one."""
    if not is_wanted(where):
        return False
    if is_locked(where.state_lock):
        watcher = running(where)
        if not (watcher and watcher.alone and flaw_of_watcher(where)):
            return False
    # An agent in a sandbox can plant a link to a state folder that it has filled itself.
    return real_path(where.user_state) == real_path(user_state_for(where.root))


def look_for_pass(where: Home) -> None:
    """Reads what shows that the watcher is well, so that a hook's pass ends with it. Only Linux shows a process so."""
    noted = _noted(where) if is_wanted(where) else None
    if noted:
        noted.flaw()
        if IS_CHEAP:
            os.path.exists(f"/proc/{noted.process.pid}/cwd")  # A zombie has none.


def _time_of(file: str) -> int:
    with suppress(OSError):
        return Path(file).stat().st_mtime_ns
    return 0


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:3]]
