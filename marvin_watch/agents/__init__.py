"""The agent CLIs, one file each, behind `AgentCli`. A file is imported only when its CLI is asked for."""

from collections.abc import Sequence
from functools import cache
from importlib import import_module
from pathlib import PureWindowsPath
from typing import TYPE_CHECKING

from marvin_watch.base.errors import MarvinError

if TYPE_CHECKING:  # Heartbeats want only the names.
    from marvin_watch.agents.interface import AgentCli

BUILT_IN = ("claude", "codex", "gemini", "opencode")
ENTRY_POINTS = "marvin_watch.agents"
NAME = "[a-z][a-z0-9_-]{0,31}"


@cache
def find(name: str) -> "AgentCli | None":
    found: AgentCli | None = import_module(f"{__name__}.{name}").CLI if name in BUILT_IN else _plug_in(name)
    return found


def named(name: str) -> "AgentCli":
    if cli := find(name):
        return cli
    raise MarvinError(f"must be one of {', '.join(BUILT_IN)}, or a CLI that an installed package adds")


def built_in() -> "list[AgentCli]":
    return [named(name) for name in BUILT_IN]


def vendor_of(command: Sequence[str]) -> str | None:
    """The CLI whose program this command starts."""
    # A Windows path splits at either kind of slash, and its stem drops ".exe" and ".cmd".
    name = PureWindowsPath(command[0]).stem.lower() if command else ""
    return name if name and find(name) else None


def _plug_in(name: str) -> "AgentCli | None":
    from importlib.metadata import entry_points  # Slow: it reads every installed package's metadata.

    try:
        return next((entry.load() for entry in entry_points(group=ENTRY_POINTS, name=name)), None)
    except Exception as error:
        raise MarvinError(f"The package that adds {name} fails to load ({error!r}).", "Mend or remove it.") from None
