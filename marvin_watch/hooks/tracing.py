"""Finding what a piece of code reads by watching it, so that nobody has to keep a list of the hook's inputs."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from marvin_watch.hooks.passes import stamp

_READS = ("open", "os.scandir", "os.listdir")
# No file shows how these came out.
_UNSTAMPABLE = ("fcntl.flock", "msvcrt.locking", "socket.connect", "sqlite3.connect", "subprocess.Popen")
# These raise no audit event. On Windows, `os.path` does not go through `os.stat`.
_PROBES = {os: ("stat", "lstat", "readlink"), os.path: ("exists", "lexists", "isdir", "isfile", "islink", "realpath")}


class Inputs:
    def __init__(self) -> None:
        self.stamps: dict[str, tuple[bool, object]] = {}  # By path: whether it is whole, and the stamp.
        self.complete = True
        self.dated: Path | None = None  # A folder's date counts if the folder is listed, or lies below this one.
        self._stamping = False

    def note(self, path: object, *, read: bool) -> None:
        """Called before the path is used, so a change that comes in between leaves the stamp out of date."""
        if self._stamping or not isinstance(path, str | bytes | os.PathLike):
            return
        name = os.fsdecode(path)
        whole = read or (self.dated is not None and name.startswith(f"{self.dated}{os.sep}"))
        if name not in self.stamps or whole > self.stamps[name][0]:
            self._stamping = True
            try:
                self.stamps[name] = whole, stamp(name, whole)
            finally:
                self._stamping = False


@contextmanager
def traced(inputs: Inputs) -> Iterator[None]:
    """For a process with one thread."""
    with ExitStack() as undo:
        for module, names in _PROBES.items():
            for name in names:
                undo.callback(setattr, module, name, probe := getattr(module, name))
                setattr(module, name, _noting(probe, inputs))
        _listeners().append(inputs)
        undo.callback(_listeners().remove, inputs)
        yield


def _noting(probe: Callable[..., Any], inputs: Inputs) -> Callable[..., Any]:
    def noted(path: object, *arguments: object, **options: object) -> Any:
        inputs.note(path, read=False)
        return probe(path, *arguments, **options)

    return noted


@cache
def _listeners() -> list[Inputs]:
    """An audit hook cannot be taken out again, so one serves for all."""
    listeners: list[Inputs] = []

    def hear(event: str, arguments: tuple[object, ...]) -> None:
        for inputs in listeners:
            if event in _READS:
                inputs.note(arguments[0], read=True)
            elif event in _UNSTAMPABLE:
                inputs.complete = False

    sys.addaudithook(hear)
    return listeners
