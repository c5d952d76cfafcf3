"""The config, and as much of a broken one as the other checks can use."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from marvin_watch.base.errors import MarvinError
from marvin_watch.channel.discovery import BRIDGE, read_bridge
from marvin_watch.doctor.finding import Finding, fault_from, ok, warning
from marvin_watch.project.config import LeaseRules, NotSetUp, agent_name, saved_layers
from marvin_watch.project.home import HOME, Home
from marvin_watch.project.in_force import config_to_report, other_variables
from marvin_watch.project.locate import Project, open_project
from marvin_watch.project.settings import Settings, folder_path, merged, overrides
from marvin_watch.system.files import is_locked, real_path


def check_config(root: Path) -> Iterator[Finding]:
    project, settings, _ = config_to_report(open_project(root), keep=False)
    file, doubts = project.home.config, settings.doubts()
    if project.config_fault:
        yield fault_from(project.config_fault)
        if isinstance(project.config_fault, NotSetUp):
            return
        yield warning("The last good config stays in force.", f"You can read it in {project.home.last_good_config}.")
        return
    if difference := other_variables(project.home):
        yield warning(difference, f"Put the setting in {file}, or run this in the watcher's environment.")
    for doubt in doubts:
        yield warning(f"{doubt}.", f"Change one of the two in {file}.")
    if not doubts:
        yield ok(f"{file} is valid." if file.exists() else "There is no config file, so the defaults hold.")


def usable_settings(home: Home) -> tuple[Settings, set[str]]:
    """Each top-level part that is valid, with defaults for the rest; and the names of the rest."""
    parts: dict[str, Any] = {}
    with suppress(MarvinError, OSError):
        if is_locked(home.watcher_lock):  # What it goes by matters more than what is left of the file.
            return config_to_report(open_project(home.root)).settings, set()
        document = merged(saved_layers(home), overrides())
        for name in Settings.model_fields:
            with suppress(ValueError):
                parts[name] = getattr(Settings(**({name: document[name]} if name in document else {})), name)
    return Settings.model_construct(**parts), Settings.model_fields.keys() - parts.keys()


def usable_project(root: Path) -> Project | None:
    """A bad duration keeps the project from opening, though the config still names its agent and channel."""
    with suppress(MarvinError, OSError):
        return open_project(root)
    with suppress(MarvinError, OSError, ValueError):
        home = Home(root / HOME)
        document = merged(saved_layers(home), {})
        bridge = read_bridge(root / BRIDGE) if (root / BRIDGE).is_file() else None
        named = folder_path(document.get("channel", str(bridge.channel if bridge else home.channel)))
        channel, agent = real_path(root / os.path.expanduser(named)), agent_name(document.get("agent"))
        return Project(root.name, root, home, channel, agent, LeaseRules(), bridge and bridge.project)
    return None
