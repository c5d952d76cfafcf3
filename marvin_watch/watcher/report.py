"""A project's status: the watcher's own verdict, reached from the disk whether or not one runs."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from marvin_watch.base.errors import MarvinError
from marvin_watch.channel.fleet import Progress
from marvin_watch.channel.names import shown
from marvin_watch.channel.timestamps import render
from marvin_watch.memory.death import Cause
from marvin_watch.policy import allowance, turns
from marvin_watch.policy.decide import last_heard, verdict_for
from marvin_watch.policy.evidence import Evidence
from marvin_watch.policy.ledger import Ledger
from marvin_watch.policy.plan import FORGET_PEER_AFTER
from marvin_watch.policy.verdict import State, Verdict
from marvin_watch.project.cache import save_fleet
from marvin_watch.project.locate import Project
from marvin_watch.project.settings import Settings
from marvin_watch.successors.command import vendors
from marvin_watch.successors.run_folder import RunFolder
from marvin_watch.system.files import is_locked
from marvin_watch.watcher import store
from marvin_watch.watcher.observer import Observer


class SuccessorStatus(NamedTuple):
    name: str
    running: bool
    cause: Cause | None  # Of its last failure.
    resting_until: int | None


class WatcherStatus(NamedTuple):
    name: str
    heard: int
    state: str  # "this machine", "heard", "silent" or "signed off".
    trusted: bool


@dataclass(frozen=True)
class Status:
    project: Project
    settings: Settings
    now: int
    evidence: Evidence
    ledger: Ledger
    verdict: Verdict
    watcher_running: bool
    undelivered: int
    fault: str | None

    @property
    def paused_until(self) -> int | None:
        until = max(self.evidence.pause, self.ledger.pause, key=lambda pause: pause.set_at).until
        return until if until > self.now else None

    @property
    def brief_is_stale(self) -> bool:
        written = self.evidence.situation.page_at
        return written is not None and self.now - written > self.settings.watch.stale_after

    def successors(self) -> list[SuccessorStatus]:
        run, spends, rows = self.ledger.run, vendors(self.settings), []
        for name in (successor.name for successor in self.settings.successor):
            running = bool(run and run.successor == name and is_locked(RunFolder(self.project.home, run.id).lock))
            rest = allowance.rest_of(self.ledger, name, spends.get(name))
            until = rest.until if rest and rest.until > self.now else None
            rows.append(SuccessorStatus(name, running, rest.cause if rest and not running else None, until))
        return rows

    def watchers(self) -> list[WatcherStatus]:
        rows = [WatcherStatus(self.project.agent, self.now, "this machine", True)] * self.watcher_running
        for peer in self.evidence.peers:
            if self.now - peer.heard < FORGET_PEER_AFTER:
                heard = "heard" if turns.is_heard(peer, self.settings.watch, self.now) else "silent"
                rows.append(
                    WatcherStatus(peer.name, peer.heard, "signed off" if peer.signed_off else heard, peer.trusted)
                )
        return sorted(rows)

    def health(self) -> int:
        """As a Nagios plugin's exit code: OK, WARNING, CRITICAL, UNKNOWN."""
        state = self.verdict.state
        if state in (State.GONE, State.CONTESTED):
            return 2
        if state is State.BLIND:
            return 3
        well = (state is State.ALIVE and not self.brief_is_stale) or (state is State.RELEASED and not self.verdict.owed)
        return 0 if well and not self.fault else 1

    def as_json(self) -> dict[str, Any]:
        holder, page = self.evidence.situation.holder, self.evidence.situation.page
        brief = page and {
            "agent": shown(page.agent, 128),
            "updated_at": _time(page.claimed_date),
            "stale": self.brief_is_stale,
            "withheld": page.withheld,
        }
        return {
            "project": self.project.name,
            "state": self.verdict.state,
            "reason": self.verdict.reason,
            "holder": holder and holder.lease.agent,
            "cause": self.verdict.cause,
            "last_heard": last_heard(holder),
            "next_change": _time(self.verdict.next_change),
            "paused": self.paused_until is not None,
            "paused_until": _time(self.paused_until),
            "watcher_running": self.watcher_running,
            "brief": brief,
            "successors": [row._asdict() | {"resting_until": _time(row.resting_until)} for row in self.successors()],
            "watchers": [row._asdict() | {"heard": _time(row.heard)} for row in self.watchers()],
            "undelivered_alerts": self.undelivered,
            "problems": [*filter(None, [self.fault]), *self.evidence.problems],
        }


def read_status(
    project: Project, settings: Settings, observer: Observer, now: int, progress: Progress | None = None
) -> Status:
    """Pass the same observer again to read only what changed."""
    observer.sweep(now, progress)
    save_fleet(project, observer.surveyor.fleet)
    evidence = observer.evidence(now)
    saved, fault = None, None
    try:
        saved = store.load(project.home.database)
    except MarvinError as error:
        fault = str(error)
    running = project.home.exists() and is_locked(project.home.watcher_lock)
    ledger = saved.ledger if saved else Ledger()
    # Only a running watcher settles, or waits for its successor.
    verdict = verdict_for(ledger if running else Ledger(), evidence, settings, now)
    undelivered = len(saved.outbox.items) if saved else 0
    return Status(project, settings, now, evidence, ledger, verdict, running, undelivered, fault)


def _time(instant: int | None) -> str | None:
    return None if instant is None else render(instant)
