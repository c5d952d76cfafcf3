"""Every check in turn. One that fails, or lacks what it needs, does not stop the rest."""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from marvin_watch.base.errors import MarvinError
from marvin_watch.ferryman import folder
from marvin_watch.ferryman.fleet import Progress
from marvin_watch.ferryman.roster import BRIDGE, read_bridge
from marvin_watch.memory.survey import Survey, survey_once
from marvin_watch.project.config import LeaseRules, NotSetUp, agent_name, saved_layers
from marvin_watch.project.home import HOME, Home
from marvin_watch.project.in_force import config_to_report, other_variables
from marvin_watch.project.locate import Project, home_at, open_project, project_root
from marvin_watch.project.settings import Settings, folder_path, merged, overrides
from marvin_watch.setup.doctor.agents import check_hooks, check_successors
from marvin_watch.setup.doctor.finding import Finding, Level, fault_from, ok, warning
from marvin_watch.setup.doctor.machine import (
    check_alerts,
    check_keys,
    check_modes,
    check_records,
    check_roster,
    check_syncing,
    check_watcher,
)
from marvin_watch.setup.doctor.sharing import check_arbiter, check_clocks, check_file_events
from marvin_watch.system.files import is_locked, real_path

# The config, and as much of a broken one as the other checks can use.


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


class _Unavailable(Exception):
    """Names the check whose fault stands in the way."""


class _Subject:
    """What the checks look at. A part that is broken raises `_Unavailable`."""

    def __init__(self, root: Path, progress: Progress | None) -> None:
        self.home, self._progress = Home(root / HOME), progress
        self._project = usable_project(root)
        self._survey: Survey | None = None
        self._settings, self._broken = usable_settings(self.home)

    def settings(self, needed: str = "") -> Settings:
        if needed in self._broken:
            raise _Unavailable("config")
        return self._settings

    def project(self, worktree: Path | None = None) -> Project:
        if self._project is None:
            raise _Unavailable("config")
        return (usable_project(worktree) if worktree else None) or self._project

    def with_channel(self) -> Project:
        if not self.project().channel.is_dir():
            raise _Unavailable("channel")
        return self.project()

    def survey(self, needed: str = "") -> Survey:
        self.settings(needed)
        self._survey = self._survey or survey_once(self.with_channel(), time.time_ns(), self._progress)
        return self._survey


def examine(named: str | None, progress: Progress | None = None) -> list[tuple[str, Finding]]:
    """Each finding with the name of its check."""
    here = project_root(named)  # A worktree has its own settings of the agent CLIs.
    root = home_at(here).main.root
    subject = _Subject(root, progress)
    checks: dict[str, Callable[[], Iterable[Finding]]] = {
        "config": lambda: check_config(root),
        "channel": lambda: _check_channel(subject.project()),
        "keys": lambda: check_keys(subject.with_channel(), subject.settings()),
        "modes": lambda: check_modes(root),
        "syncing": lambda: check_syncing(subject.project()),
        "roster": lambda: check_roster(subject.with_channel()),
        "records": lambda: check_records(subject.survey()),
        "clocks": lambda: check_clocks(subject.survey()),
        "arbiter": lambda: check_arbiter(subject.survey("lease")),
        "events": lambda: check_file_events(subject.with_channel().channel, subject.settings().watch),
        "alerts": lambda: check_alerts(subject.settings("alerts").alerts),
        "successors": lambda: check_successors(subject.project(here), subject.settings("successor")),
        "hooks": lambda: check_hooks(here),
        "watcher": lambda: check_watcher(subject.home, time.time_ns()),
    }
    found_by: dict[Finding, str] = {}
    results = []
    for name, check in checks.items():
        for finding in _guarded(check):
            first = found_by.setdefault(finding, name)
            repeated = finding.level is Level.FAULT and first != name
            results.append((name, _skipped(first) if repeated else finding))
    return results


def _guarded(check: Callable[[], Iterable[Finding]]) -> Iterator[Finding]:
    try:
        yield from check()
    except _Unavailable as obstacle:
        yield _skipped(str(obstacle))
    except (MarvinError, OSError) as error:
        yield fault_from(error)


def _skipped(obstacle: str) -> Finding:
    return Finding(Level.SKIPPED, f"Mend the fault under `{obstacle}` first.")


def _check_channel(project: Project) -> Iterator[Finding]:
    folder.require(project.channel)
    yield ok(f"{project.channel} is there.")
