"""The projects on show. One that is broken or hangs must not take the others with it."""

import asyncio
import re
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from prometheus_client import CollectorRegistry, Gauge, generate_latest

from marvin_watch import Marvin
from marvin_watch.base.errors import MarvinError, as_ours
from marvin_watch.policy.verdict import State
from marvin_watch.project.locate import all_roots, project_root
from marvin_watch.results import Report
from marvin_watch.system.threads import meanwhile

SECONDS_TO_READ, SECONDS_TO_ACT = 10, 60
_SECONDS_BETWEEN_LISTS = 10
_ACTS_REMEMBERED = 1_000
T = TypeVar("T")

Value = float | datetime | None

_OF_A_PROJECT: dict[str, tuple[str, Callable[[Report], Value]]] = {
    "watcher_running": ("Whether a watcher runs on this machine.", lambda r: r.status.watcher_running),
    "paused": ("Whether launches and death alerts are paused.", lambda r: r.status.paused),
    "finished": ("Whether the last agent in charge said that the work is done.", lambda r: r.finished),
    "needs_you": ("How many things wait on the human.", lambda r: len(r.needs_you)),
    "undelivered_alerts": ("Alerts that are not sent yet.", lambda r: r.status.undelivered_alerts),
    "last_heard_timestamp_seconds": ("When the agent in charge was last heard.", lambda r: r.status.last_heard),
    "day_runs": ("Runs in the last 24 hours.", lambda r: len(r.runs)),
    "day_deaths": ("Deaths in the last 24 hours.", lambda r: len(r.deaths)),
    "day_dollars": ("What those runs reported in money.", lambda r: r.dollars),
    "day_tokens": ("What those runs reported in tokens.", lambda r: r.tokens),
}


class Look(NamedTuple):
    project: "Project"
    report: Report | None
    fault: str = ""

    @property
    def name(self) -> str:
        return self.report.project if self.report else self.project.slug

    @property
    def mood(self) -> str:
        return self.report.mood if self.report else "trouble"


class Project:
    def __init__(self, folder: Path, slug: str) -> None:
        self.slug, self.url = slug, f"/p/{slug}"
        self._folder, self._reader, self._reading = folder, Marvin.open(folder), threading.Lock()
        self._acts: dict[str, Future[Any]] = {}

    async def look(self, since: str = "24h") -> Look:
        try:
            return Look(self, await self.read(lambda marvin: marvin.report(since)))
        except MarvinError as error:
            return Look(self, None, str(error))

    async def read(self, call: Callable[[Marvin], T]) -> T:
        """Through one object, which reads only the records that changed."""

        def in_turn() -> T:
            if not self._reading.acquire(timeout=SECONDS_TO_READ):
                raise TimeoutError
            try:
                return call(self._reader)
            finally:
                self._reading.release()

        return await _within(SECONDS_TO_READ, meanwhile(in_turn))

    async def act(self, call: Callable[[Marvin], T], key: str | None = None, seconds: float = SECONDS_TO_ACT) -> T:
        """Through an object of its own: a stop must not wait for a read.

        A call with the key of an earlier one is not made, and gets that one's answer, unless it has failed.
        """
        work: Future[T] | None = self._acts.get(key) if key else None
        if work is None or (work.done() and work.exception()):
            work = meanwhile(lambda: call(self._afresh()))
            if key:
                self._acts = dict([*self._acts.items(), (key, work)][-_ACTS_REMEMBERED:])
        return await _within(seconds, work)

    def answer_to(self, key: str) -> object:
        work = self._acts.get(key)
        return work.result() if work and work.done() and not work.exception() else None

    def _afresh(self) -> Marvin:
        if project_root(str(self._folder)) != self._folder:  # A project further up was found.
            raise MarvinError(f"{self._folder} is no longer a project.", "Run `marvin-watch init` there.")
        return Marvin.open(self._folder)


class Everything(Mapping[str, Project]):
    """All the user's projects and worktrees, as they come and go."""

    def __init__(self, folders: Sequence[str]) -> None:
        self._projects = self._ever = open_all(folders)
        self._closed = threading.Event()
        threading.Thread(target=self._follow, daemon=True).start()

    def __getitem__(self, slug: str) -> Project:
        return self._ever[slug]

    def __iter__(self) -> Iterator[str]:
        return iter(self._projects)

    def __len__(self) -> int:
        return len(self._projects)

    def close(self) -> None:
        self._closed.set()

    def _follow(self) -> None:
        """An address is never given to another project, so a form that is still open cannot steer the wrong one."""
        while not self._closed.wait(_SECONDS_BETWEEN_LISTS):
            with suppress(MarvinError, OSError):
                roots = all_roots()
                self._ever = open_all([str(root) for root in roots], self._ever)
                self._projects = {slug: each for slug, each in self._ever.items() if each._folder in roots}


def open_all(folders: Sequence[str | None], known: Mapping[str, Project] = {}) -> dict[str, Project]:
    """By the name in their addresses, which is their folder's."""
    projects = dict(known)
    for root in dict.fromkeys(project_root(folder) for folder in folders):
        if any(each._folder == root for each in projects.values()):
            continue
        name = re.sub(r"[^a-z0-9]+", "-", root.name.lower()).strip("-") or "project"
        slugs = (name, *(f"{name}-{number}" for number in range(2, len(projects) + 3)))
        slug = next(slug for slug in slugs if slug not in projects)
        projects[slug] = Project(root, slug)
    return projects


async def _within(seconds: float, work: Future[T]) -> T:
    try:
        return await asyncio.wait_for(asyncio.shield(asyncio.wrap_future(work)), seconds)
    except TimeoutError:
        cause = f"It did not answer within {seconds} seconds."
        raise MarvinError(
            cause, "A large shared folder is slow the first time. If this lasts, check its disk."
        ) from None
    except OSError as error:
        raise as_ours(error) from None


# `/metrics`. What is not known has no sample, so that it never reads as zero.


def exposition(looks: Sequence[Look]) -> bytes:
    registry, gauges = CollectorRegistry(), dict[str, Gauge]()
    for look in looks:
        for name, meaning, labels, value in _samples(look):
            if value is not None:
                labels = {"project": look.project.slug, **labels}
                if name not in gauges:
                    gauges[name] = Gauge(f"marvin_watch_{name}", meaning, list(labels), registry=registry)
                gauges[name].labels(**labels).set(value.timestamp() if isinstance(value, datetime) else value)
    return generate_latest(registry)


def _samples(look: Look) -> Iterator[tuple[str, str, dict[str, str], Value]]:
    yield "up", "Whether the project could be read.", {}, look.report is not None
    if report := look.report:
        for state in State:
            yield "state", "1 for the present state.", {"state": state.value}, state == report.status.state
        for name, (meaning, value) in _OF_A_PROJECT.items():
            yield name, meaning, {}, value(report)
        for each in report.status.successors:
            labels = {"successor": each.name}
            yield "successor_running", "Whether it is at work.", labels, each.running
            yield "successor_rest_end_timestamp_seconds", "When its rest ends.", labels, each.resting_until
