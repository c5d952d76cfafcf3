"""How one service manager is driven for one service."""

from pathlib import Path
from typing import NamedTuple

Command = list[str]


class Manager(NamedTuple):
    title: str
    file: Path
    probe: Command  # Succeeds if the manager answers.
    start: list[Command]
    stop: list[Command]
    advice: str
    unload: Command | None = None  # Before `start`. It fails if nothing was loaded.
    forget: Command | None = None  # Once the file is gone.
    encoding: str = "utf-8"
    loaded: Command | None = None  # Succeeds until `unload` has finished, which may be after it returns.
