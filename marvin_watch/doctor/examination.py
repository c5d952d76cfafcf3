"""Every check in turn. One that fails, or lacks what it needs, does not stop the rest."""

import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from marvin_watch.base.errors import MarvinError
from marvin_watch.channel import folder
from marvin_watch.channel.fleet import Progress
from marvin_watch.doctor.agents import check_hooks, check_successors
from marvin_watch.doctor.alerts import check_alerts
from marvin_watch.doctor.arbiter import check_arbiter
from marvin_watch.doctor.clocks import check_clocks
from marvin_watch.doctor.config import check_config, usable_project, usable_settings
from marvin_watch.doctor.file_events import check_file_events
from marvin_watch.doctor.finding import Finding, Level, fault_from, ok
from marvin_watch.doctor.identity import check_keys, check_records, check_roster
from marvin_watch.doctor.privacy import check_modes, check_syncing
from marvin_watch.doctor.watcher import check_watcher
from marvin_watch.memory.survey import Survey, survey_once
from marvin_watch.project.home import HOME, Home
from marvin_watch.project.locate import Project, home_at, project_root
from marvin_watch.project.settings import Settings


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

    def project(self) -> Project:
        if self._project is None:
            raise _Unavailable("config")
        return self._project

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
    root = home_at(project_root(named)).main.root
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
        "successors": lambda: check_successors(subject.project(), subject.settings("successor")),
        "hooks": lambda: check_hooks(root),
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
