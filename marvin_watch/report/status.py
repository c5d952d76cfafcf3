"""A project's status: the watcher's own verdict, reached from the disk whether or not one runs."""

import time
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any, NamedTuple

from marvin_watch.arbiter.claims import load_known
from marvin_watch.base.death import Cause
from marvin_watch.base.errors import MarvinError, describe
from marvin_watch.base.text import count
from marvin_watch.ferryman.fleet import Progress
from marvin_watch.ferryman.names import shown
from marvin_watch.ferryman.timestamps import render
from marvin_watch.policy import decide, spending
from marvin_watch.policy.decide import last_heard, verdict_for, what_next
from marvin_watch.policy.evidence import Evidence, Wait
from marvin_watch.policy.launching import held_until
from marvin_watch.policy.notices import wait_in
from marvin_watch.policy.plan import FORGET_PEER_AFTER, Plan, holder_in_words
from marvin_watch.policy.state import PolicyState
from marvin_watch.policy.tasking import queue_waits_for
from marvin_watch.policy.verdict import State, Verdict
from marvin_watch.project.cache import save_fleet
from marvin_watch.project.in_force import config_to_report
from marvin_watch.project.locate import Project
from marvin_watch.project.presence import flaw_of_watcher
from marvin_watch.project.settings import Settings
from marvin_watch.state import database
from marvin_watch.state.budget_store import BudgetStore, payers
from marvin_watch.state.lock import is_watched, last_watched, watcher_pid
from marvin_watch.state.observer import Observer
from marvin_watch.successors.logs import logged_runs, runs_of
from marvin_watch.successors.run_folder import RunFolder
from marvin_watch.system.files import is_locked


class Health(IntEnum):
    """As a Nagios plugin's exit code."""

    OK = 0
    WARNING = 1
    CRITICAL = 2
    UNKNOWN = 3


class SuccessorStatus(NamedTuple):
    name: str
    running: bool
    cause: Cause | None  # Of its last failure.
    resting_until: int | None
    log: str | None = None  # Of its latest run.
    held_until: int | None = None  # By the config.
    held_because: str | None = None

    def as_json(self) -> dict[str, Any]:
        return self._asdict() | {"resting_until": rfc_3339(self.resting_until), "held_until": rfc_3339(self.held_until)}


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
    policy_state: PolicyState
    verdict: Verdict
    watcher_running: bool
    watcher_pid: int | None
    undelivered: int
    fault: str | None
    questions: tuple[str, ...] = ()  # The fleet's, to the human.

    @property
    def name(self) -> str:
        return self.project.name

    @property
    def state(self) -> str:
        return self.verdict.state

    @property
    def reason(self) -> str:
        return self.verdict.said_of(self.who)

    @property
    def who(self) -> str:
        """A successor goes by its own name, as in the report's runs. It signs with the same name as its machine."""
        holder, saved = self.evidence.situation.holder, self.policy_state
        if holder and saved.run and saved.run.term == holder.lease.term:
            return saved.run.successor
        if holder and saved.last_successor and saved.last_ran(holder.lease.term):
            return saved.last_successor
        return holder_in_words(self.evidence, None)

    @property
    def next_step(self) -> str:
        """What happens next, as an alert words it."""
        if self.watcher_running and self.project.home.is_old:
            return f"Restart the watcher: {flaw_of_watcher(self.project.home.main)}."
        if self.watcher_running or self.verdict.state in (State.VACANT, State.BLIND, State.CONTESTED):
            return what_next(self.plan())
        if any(peer.state == "heard" for peer in self.peers()):
            return "No watcher runs on this machine, so another machine's decides what happens next."
        return "Nothing is launched and no alert is sent until a watcher runs: `marvin-watch watch` starts one."

    @property
    def queue_waits_for(self) -> str | None:
        words = queue_waits_for(self.plan())
        if words and not self.watcher_running:
            return f"{words} No watcher runs: `marvin-watch watch` starts one."
        return words

    def plan(self) -> Plan:
        """As the watcher will have it at its next look, in its own environment."""
        evidence = replace(self.evidence, **payers(self.settings))
        if self.watcher_running:
            evidence = replace(evidence, vendors=evidence.vendors | self.policy_state.vendors)
        return Plan(evidence, self.settings, self.now, self.verdict, copy(self.policy_state), "")

    @property
    def holder(self) -> str | None:
        holder = self.evidence.situation.holder
        return holder.lease.agent if holder else None

    @property
    def term_number(self) -> int | None:
        """The latest that this machine has seen at the arbiter."""
        return (load_known(self.project.home).claim.number or None) if self.project.arbiter else None

    @property
    def problems(self) -> list[str]:
        return [*filter(None, [self.project.config_warning, self.fault]), *self.evidence.problems]

    @property
    def paused_until(self) -> int | None:
        until = max(self.evidence.pause, self.policy_state.pause, key=lambda pause: pause.set_at).until
        return until if until > self.now else None

    @property
    def acknowledged(self) -> bool:
        return any(incident.ack_key in self.evidence.acked for incident in self.policy_state.incidents.values())

    @property
    def waiting(self) -> Wait | None:
        return wait_in(self.evidence, self.policy_state, self.now)

    @property
    def brief_is_stale(self) -> bool:
        written = self.evidence.situation.page_at
        return written is not None and self.now - written > self.settings.watch.stale_after

    def successors(self) -> list[SuccessorStatus]:
        plan, run, rows = self.plan(), self.policy_state.run, []
        spending.follow(plan)
        logged = logged_runs(self.project.home)
        for name in (successor.name for successor in self.settings.successor):
            running = bool(run and run.successor == name and is_locked(RunFolder(self.project.home, run.id).lock))
            rest = spending.rest_of(plan, name)
            until = rest.until if rest and rest.until > self.now else None
            log = next((str(RunFolder(self.project.home, run).log) for run in runs_of(name, logged)[-1:]), None)
            cause, held = rest.cause if rest and not running else None, held_until(plan, name) or (None, None)
            rows.append(SuccessorStatus(name, running, cause, until, log, *held))
        return rows

    def watchers(self) -> list[WatcherStatus]:
        own = [WatcherStatus(self.project.agent, self.now, "this machine", True)] if self.watcher_running else []
        return sorted(own + self.peers())

    def peers(self) -> list[WatcherStatus]:
        rows = []
        for peer in self.evidence.peers:
            if self.now - peer.heard < FORGET_PEER_AFTER:
                heard = "heard" if decide.is_heard(peer, self.settings.watch, self.now) else "silent"
                rows.append(
                    WatcherStatus(peer.name, peer.heard, "signed off" if peer.signed_off else heard, peer.trusted)
                )
        return rows

    def remarks(self) -> list[str]:
        """What the verdict's reason leaves out, in a few words each."""
        remarks = {
            "The brief is stale.": self.brief_is_stale,
            "Waiting for you.": self.waiting,
            "Paused.": self.paused_until,
            f"{count(self.undelivered, 'alert')} undelivered.": self.undelivered,
            f"{count(len(self.problems), 'problem')}.": self.problems,
        }
        return [remark for remark, applies in remarks.items() if applies]

    def health(self) -> Health:
        state = self.verdict.state
        if state in (State.GONE, State.CONTESTED):
            return Health.CRITICAL
        if state is State.BLIND:
            return Health.UNKNOWN
        well = (state is State.ALIVE and not self.brief_is_stale) or (state is State.RELEASED and not self.verdict.owed)
        return Health.OK if well and not self.problems and not self.undelivered else Health.WARNING

    def as_json(self) -> dict[str, Any]:
        holder, page = self.evidence.situation.holder, self.evidence.situation.page
        brief = page and {
            "agent": shown(page.agent, 128),
            "updated_at": rfc_3339(page.claimed_date),
            "stale": self.brief_is_stale,
            "withheld": page.withheld,
        }
        return {
            "project": self.project.name,
            "state": self.verdict.state,
            "reason": self.reason,
            "next_step": self.next_step,
            "queue_waits_for": self.queue_waits_for,
            "holder": self.holder,
            "term_number": self.term_number,
            "cause": self.verdict.cause,
            "last_heard": last_heard(holder),
            "next_change": rfc_3339(self.verdict.next_change),
            "paused": self.paused_until is not None,
            "paused_until": rfc_3339(self.paused_until),
            "acknowledged": self.acknowledged,
            "watcher_running": self.watcher_running,
            "watcher_pid": self.watcher_pid,
            "brief": brief,
            "waiting": (wait := self.waiting) and {"since": render(wait.since), "question": wait.question},
            "successors": [row.as_json() for row in self.successors()],
            "watchers": [row._asdict() | {"heard": rfc_3339(row.heard)} for row in self.watchers()],
            "spent": spending.spent_today(self.plan())._asdict(),
            "undelivered_alerts": self.undelivered,
            "problems": self.problems,
        }


@dataclass(frozen=True)
class Broken:
    """A project that could not be opened."""

    name: str
    reason: str
    state = "error"

    def remarks(self) -> list[str]:
        return []

    def health(self) -> Health:
        return Health.UNKNOWN

    def as_json(self) -> dict[str, Any]:
        return {"project": self.name, "state": self.state, "reason": self.reason}


AnyStatus = Status | Broken


class Reporter:
    """Looks at one project again and again. It follows the config, and reads only the records that changed."""

    def __init__(self, name: str, find: Callable[[], Project]) -> None:
        self._name, self._find = name, find
        self._observer: Observer | None = None
        self._subject: object = None

    def look(self, progress: Progress | None = None) -> AnyStatus:
        try:
            project, settings, _ = config_to_report(self._find())
            now = time.time_ns()
            subject = (project.root, project.channel, project.agent, project.rules)
            if self._observer is None or subject != self._subject:
                self._observer, self._subject = Observer(project, now), subject
            return _read_status(project, settings, self._observer, now, progress)
        except (MarvinError, OSError) as error:
            return Broken(self._name, describe(error))


def _read_status(
    project: Project, settings: Settings, observer: Observer, now: int, progress: Progress | None
) -> Status:
    observer.sweep(now, progress)
    save_fleet(project, observer.surveyor.fleet)
    budgets = BudgetStore(project.home, settings)
    evidence = budgets.added_to(observer.evidence(now))
    saved, fault = None, budgets.fault
    try:
        saved = database.load(project.home.database)
    except MarvinError as error:
        fault = str(error)
    running = is_watched(project.home)
    policy_state = saved.policy_state if saved else PolicyState()
    # Only a running watcher settles, or waits for its successor.
    verdict = verdict_for(policy_state if running else PolicyState(), evidence, settings, now)
    undelivered = len(saved.outbox.items) if saved else 0
    pid = watcher_pid(project.home) if running else None
    questions = tuple(each.text or "(a withheld question)" for each in observer.surveyor.fleet.open_questions())
    return Status(project, settings, now, evidence, policy_state, verdict, running, pid, undelivered, fault, questions)


def watched_until(project: Project, now: int) -> int:
    return now if is_watched(project.home) else last_watched(project.home) or 0


def rfc_3339(instant: int | None) -> str | None:
    return None if instant is None else render(instant)
