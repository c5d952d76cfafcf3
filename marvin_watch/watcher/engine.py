"""One project's watcher, without the waiting: look, decide, save, act."""

import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from marvin_watch.alerts.outbox import Destination, destinations
from marvin_watch.alerts.wording import notification_for
from marvin_watch.base.errors import MarvinError, describe
from marvin_watch.base.times import SECOND, format_duration
from marvin_watch.ferryman.fleet import Progress
from marvin_watch.ferryman.timestamps import render
from marvin_watch.handoff.worktree import sharing_looks
from marvin_watch.hooks.witness import beat_for_holder
from marvin_watch.memory.survey import Survey
from marvin_watch.memory.terms import new_token, note_end
from marvin_watch.policy.decide import decide, state_event
from marvin_watch.policy.evidence import Evidence, Process
from marvin_watch.policy.plan import (
    Action,
    Beat,
    BeatForHolder,
    HandOn,
    KeepKnown,
    Plan,
    ReadArbiter,
    Release,
    Spawn,
    StopRun,
    Swap,
    TakeLease,
)
from marvin_watch.policy.state import Alert, Kind
from marvin_watch.project.locate import Project
from marvin_watch.project.settings import Settings
from marvin_watch.state.budget_store import BudgetStore, payers
from marvin_watch.state.lock import Displaced, WatcherLock, WorktreeLock
from marvin_watch.state.observer import Observer
from marvin_watch.state.saved_state import SavedState
from marvin_watch.successors.check import warnings_of_an_edit
from marvin_watch.successors.command import titles
from marvin_watch.successors.runs import Runs
from marvin_watch.successors.work import warnings_of
from marvin_watch.system import native
from marvin_watch.system.files import LockBusy, is_locked
from marvin_watch.watcher import actions, travel
from marvin_watch.watcher.housekeeping import Housekeeping
from marvin_watch.watcher.journal import Journal, introduction
from marvin_watch.watcher.timing import Clock, Sweeps, rests_on_silence

if TYPE_CHECKING:
    from marvin_watch.alerts.buttons import Buttons
    from marvin_watch.watcher.arbiter_link import ArbiterLink

# A tick follows its own actions this far; a launch takes three steps.
_MOST_STEPS = 9
# The longest wait with no event and no deadline: a lost event costs no more than this.
_GLANCE, _GLANCE_IN_TROUBLE = 30 * SECOND, 5 * SECOND
_SECONDS_TO_CLEAN = 0.2  # For `git clean` to get through our folder.
_OF_AN_END = (Kind.FINISHED, Kind.RELEASED, Kind.IDLE, Kind.GONE, Kind.EXHAUSTED, Kind.LAUNCH_FAILED, Kind.REMINDER)
# Events that the history can do without.
_PASSING = ("sent", "undelivered", "warning", "skipped", "listening", "ignored")


@dataclass
class Hints:
    """What the file events say. `sweep`: some were lost."""

    files: set[str] = field(default_factory=set)
    sweep: bool = False
    all_watched: bool = True


class _Closing(Exception):
    pass


def _unseen(done: int, total: int) -> None:
    """Only the first sweep is slow enough to show."""


def _launches(plan: Plan) -> bool:
    return any(isinstance(action, TakeLease) for action in plan.actions)


class Engine:
    def __init__(
        self,
        project: Project,
        settings: Settings,
        clock: Clock,
        journal: Journal,
        lock: WatcherLock | WorktreeLock | None,
        runs: Runs,
    ) -> None:
        """With no lock it is a dry run. It sends nothing itself: alerts wait in `state.outbox`."""
        self.project, self.settings, self.dry_run = project, settings, lock is None
        self._clock, self._journal, self._lock = clock, journal, lock
        self._reading = clock.read()
        now = self._reading.now
        self.observer = Observer(project, now)
        self.runs = runs
        self.buttons: Buttons | None = None
        self._set_up_buttons()
        self.budgets = BudgetStore(project.home, settings)
        saved_at = self.budgets.saved_at()  # Before the clock is read, as another watcher may just have saved.
        self._shift_budget(min(clock.read().now - saved_at, 0))  # The clock was set back while no watcher ran.
        self.state = SavedState(project.home, self._destinations(), self.budgets, now)
        if self.dry_run:  # A run that the real watcher looks after is not ours to end.
            self._amend(run=None, incidents={}, told=(), waiting=(), problems={})
        self.plan: Plan | None = None
        self.progress = 0  # Rises while it works.
        self.show_progress: Progress = _unseen
        self.transcript: Path | None = None
        self.holder_processes: dict[int, float] = {}
        self._read_accounts()
        self._sweeps = Sweeps()
        self.housekeeping = Housekeeping(lambda text: self.log("warning", text))
        self._unreleased: str | None = None
        self._ticking, self._closing = threading.Lock(), False
        self._last_watched = lock.last_watched if lock else None
        self.link: ArbiterLink | None = None
        self._set_up_link()

    def tick(self, hints: Hints) -> int:
        """Returns when to tick again if nothing happens."""
        self.progress += 1
        with self._ticking, suppress(_Closing), sharing_looks():
            came_back = self._lock is not None and self._lock.check()
            if came_back or self.plan is None:
                self.runs.cool_down()  # A waiting keeper stands in a folder that may be gone.
                self._sweep(self.show_progress)
                if self.project.is_shared:  # Otherwise no file is on its way.
                    self._settle()
            else:
                self._catch_up(hints)
            for _ in range(_MOST_STEPS):
                plan, finished = self._step()
                if finished:
                    break
            # Last, so that their writes delay no launch.
            if not self.dry_run and self.observer.survey:
                self.housekeeping.after_tick(self.observer, plan, self.state.outbox)
                self._tell_of_result(self.observer.survey)
                if self.link:
                    self.housekeeping.attempt("answer other watchers", partial(self.link.publish, self.observer.survey))
            if finished:
                wake_at = self._next_tick(plan, hints)
                self._get_ready(plan, wake_at)
                return wake_at
        return self._reading.now + SECOND

    def _step(self) -> tuple[Plan, bool]:
        """The plan, and whether it leaves nothing more to decide."""
        self._stop_if_closing()
        if not self.dry_run and self.observer.survey and not self._would_wait():
            self.transcript = self.housekeeping.follow_transcript(self.project, self._clock.read().now)
            self.holder_processes = self.housekeeping.follow_processes(self.project, self._clock.read().now)
        plan = self._gather_and_decide(self._now())
        if _launches(plan):
            self._prepare_launch(plan)
        plan, fault = self._checked(plan), self._fault
        plan = self._booked(plan)
        self._commit(plan)
        acted = [self._keep_tasks(plan), *map(self._act, plan.actions)]
        return plan, not any(acted) and fault == self._fault

    @property
    def _fault(self) -> str | None:
        return self.state.fault or self.budgets.fault or (self.link.fault if self.link else None)

    def reconfigure(self, project: Project, settings: Settings) -> None:
        self.project = self.observer.surveyor.project = project
        self.settings = settings
        self._read_accounts()
        self._set_up_buttons()
        self._set_up_link()
        self.state.outbox.destinations = self._destinations()
        self.log("reloaded", "The config was read again.")

    def log(self, event: str, text: str, **fields: Any) -> None:
        now = self._clock.read().now
        entry = self._journal.write(self.project.name, event, text, now, **fields)
        if event not in _PASSING:
            self.state.record((now, entry))

    def tell(self, kind: Kind, headline: str, reason: str, next_step: str = "") -> None:
        """For trouble that no policy can know of, such as the ticks themselves failing."""
        now = self._clock.read().now
        self.post(Alert(kind, f"{Kind.FAULT}:{now}:{kind}", now, headline, reason, next_step, priority=kind.priority))

    def post(self, alert: Alert) -> None:
        self._post([alert], None, alert.at)

    def close(self) -> None:
        """Waits for a running tick, which ends at its next step."""
        self._closing = True
        if self.link:
            self.link.close()
        with self._ticking, suppress(Displaced):
            self.housekeeping.let_sleep()
            if not self.state.policy_state.run:
                goes_on = ""
            elif self.link:
                goes_on = " Its successor carries on until its time at the arbiter runs out."
            else:
                goes_on = " Its successor carries on."
            self.log("stopped", f"The watcher was stopped.{goes_on}")
            if self._lock:
                self._lock.check()
                self.housekeeping.sign_off(self.project)
                self.state.save(self._clock.read().now)

    def _tell_of_result(self, survey: Survey) -> None:
        """Once: what this machine sent is then withdrawn."""
        if alert := travel.news_of_result(survey):
            if alert.key not in self.state.policy_state.told:
                self._amend(told=(*self.state.policy_state.told, alert.key))
                self.post(alert)
                self.state.save(survey.now)
            self.housekeeping.attempt("withdraw the work that was sent", partial(travel.withdraw, self.project))

    def _would_wait(self) -> bool:
        """A command holds the home's lock while it waits for the arbiter. What needs the lock is left for later."""
        return self.link is not None and is_locked(self.project.home.asking_lock)

    def _stop_if_closing(self) -> None:
        if self._closing:
            raise _Closing

    def _read_accounts(self) -> None:
        """It reads files, so it is done for a new config and before a launch, and not at every tick."""
        self._payers = payers(self.settings)

    def _destinations(self) -> list[Destination]:
        return [] if self.dry_run else destinations(self.settings.alerts, self.project.home.apprise, self.buttons)

    def _set_up_buttons(self) -> None:
        """Before any launch, as a sandbox guards the key's folder only if it is there."""
        before, self.buttons, url = self.buttons, None, self.settings.alerts.reply_url
        if url and not self.dry_run:
            from marvin_watch.alerts.buttons import Buttons, reply_topic

            try:
                topic = reply_topic(url.get_secret_value())
                self.buttons = before if before and before.topic == topic else Buttons(self.project.home, topic)
            except (MarvinError, OSError) as error:
                self.log("warning", f"Alerts carry no buttons: {describe(error)}")

    def _set_up_link(self) -> None:
        project = self.project
        if self.link and self.link.project.arbiter == project.arbiter:
            self.link.project = project
            return
        if self.link:
            self.link.close()
        if project.arbiter:
            from marvin_watch.watcher.arbiter_link import ArbiterLink

            self.link = ArbiterLink(project, self.dry_run)
        else:
            self.link = None
            if not self.dry_run:  # A permit that is left behind is never renewed, and would end each successor.
                self.housekeeping.attempt("forget the arbiter", lambda: project.home.arbiter.unlink(True))

    def _catch_up(self, hints: Hints) -> None:
        assert self.plan
        now = self._clock.read().now
        due = self._sweeps.next_due(self.plan, self.settings.watch, hints.all_watched) <= now
        if hints.sweep or due or self.plan.evidence.blind or not self.observer.refresh(hints.files, now):
            self._sweep()

    def _sweep(self, show: Progress = _unseen) -> None:
        def progress(done: int, total: int) -> None:
            self.progress += 1
            self._stop_if_closing()
            show(done, total)

        began = self._clock.read()
        self.observer.sweep(began.now, progress)
        ended = self._clock.read()
        show(0, 0)
        self._sweeps.ended = ended.now
        if ended.follows(began):
            self._sweeps.cost = ended.now - began.now

    def _settle(self) -> None:
        if self.link:
            self.link.ask(ReadArbiter())
        self._amend(settled_at=self._clock.read().now + self.settings.watch.settle)

    def _amend(self, **changes: Any) -> None:
        self.state.policy_state = replace(self.state.policy_state, **changes)

    def _now(self) -> int:
        """The time, after making up for a sleep or for the wall clock being set."""
        before, self._reading = self._reading, self._clock.read()
        step = self._reading.stepped - before.stepped
        if step:
            self.state.policy_state = self.state.policy_state.shifted(step)
            self.observer.surveyor.arrivals.shift(step)
            self._shift_budget(step)
        if self.plan is None or not self._reading.follows(before):
            self._amend(awake_since=self._reading.now)
        if self._reading.follows(before) or self.plan is None:
            return self._reading.now
        if step:
            what = f"The clock was set {'forward' if step > 0 else 'back'} by {format_duration(abs(step))}"
        else:
            what = "Back from a sleep"
        settle = format_duration(self.settings.watch.settle)
        words = f"{what}. No agent counts as gone for {settle}, while files sync."
        self.log("settling", words, last_watched=render(before.now + step))
        self._sweep()
        self._settle()
        return self._clock.read().now

    def _shift_budget(self, step: int) -> None:
        if step and not self.dry_run:
            self.budgets.follow_clock(step, self._clock.read().now, native.elapsed())

    def _get_ready(self, plan: Plan, next_tick: int) -> None:
        """If only time stands between now and a launch at about the next tick, its keeper can start already."""
        due = plan.wake_at if self.settings.successor and not self.dry_run else None
        is_near = due is not None and due < next_tick + SECOND
        if due and is_near and _launches(decide(plan.policy_state, plan.evidence, self.settings, due, "")):
            self._warm_up()
        elif not plan.policy_state.run:  # One that has its lease may still be waiting for its keeper.
            self.runs.cool_down()

    def _warm_up(self) -> None:
        self.housekeeping.attempt("start the successor's parent process", self.runs.warm_up)

    def _prepare_launch(self, plan: Plan) -> None:
        self.state.save(plan.now, always=True)  # A full disk must show before an alert promises the launch.
        if not self.state.fault:
            self._warm_up()
            self._read_accounts()
            successor = plan.policy_state.run and self.settings.successor_named(plan.policy_state.run.successor)
            if successor and self.observer.survey:
                actions.prepare(successor, self.observer.survey, self.settings, self.runs)

    def _checked(self, plan: Plan) -> Plan:
        """The plan, or a new one if what it rests on may be out of date."""
        spawning = any(isinstance(action, Spawn) for action in plan.actions) and self._sweeps.is_quick()
        if (spawning or rests_on_silence(plan, self.state.policy_state)) and not self._sweeps.is_fresh(plan.now):
            self._sweep()
            plan = self._gather_and_decide(self._now())
        return self._gather_and_decide(self._now()) if self._is_outdated(plan) else plan

    def _booked(self, plan: Plan) -> Plan:
        """Save the plan's budget. If another engine has changed that meanwhile, decide again while it cannot."""
        if self.dry_run or plan.budget == plan.evidence.budget:
            return plan
        with self.budgets.locked() as budget:
            if budget != plan.evidence.budget:
                plan = self._decide_again(plan, budget=budget)
            if not self.budgets.save(plan.budget, plan.now):
                plan = self._decide_again(plan, fault=self._fault)
                self.budgets.keep(plan.budget)
        return plan

    def _decide_again(self, plan: Plan, **news: Any) -> Plan:
        evidence = replace(plan.evidence, **news)
        return decide(self.state.policy_state, evidence, self.settings, plan.now, plan.fresh_token)

    def _is_outdated(self, plan: Plan) -> bool:
        reading = self._clock.read()
        return (
            not reading.follows(self._reading)  # After a freeze, the folder has yet to catch up.
            or self._fault != plan.evidence.fault
            or self.runs.no_snapshot != plan.evidence.no_snapshot
            or (_launches(plan) and reading.now - plan.now > SECOND)  # The snapshot took long.
        )

    def _came_back_from_a_clean(self) -> bool:
        """What was seen or tried in the middle of a `git clean` does not count."""
        if not self._lock or not self.project.home.is_being_cleaned():
            return False
        time.sleep(_SECONDS_TO_CLEAN)
        self._lock.check()
        self._sweep()
        return not self.project.home.is_being_cleaned()

    def _gather_and_decide(self, now: int) -> Plan:
        evidence, run = self.gather(now), self.state.policy_state.run
        has_lost_lease = run and not evidence.blind and evidence.situation.local.token != run.token
        if has_lost_lease and self._came_back_from_a_clean():
            evidence = self.gather(now)
        return decide(self.state.policy_state, evidence, self.settings, now, new_token())

    def gather(self, now: int) -> Evidence:
        run = self.state.policy_state.run
        # The process before the records: what a run wrote before it ended must not be missed.
        process = self.runs.inspect(run, now) if run else Process()
        seen = self.budgets.added_to(self.observer.evidence(now))
        evidence = replace(
            seen,
            arbiter=self.link.evidence(self.observer.survey) if self.link else None,
            process=replace(process, release_failed=run is not None and run.id == self._unreleased),
            strays=() if self.dry_run else self.runs.strays(run),
            fault=self._fault,
            no_snapshot=self.runs.no_snapshot,
            titles=titles(self.settings),
            dry_run=self.dry_run,
            **self._payers,
        )
        if not evidence.blind:
            self.observer.surveyor.arrivals.watching = True
        return evidence

    def _commit(self, plan: Plan) -> None:
        events, first = plan.events, self.plan is None
        self.plan, self.state.policy_state = plan, plan.policy_state
        if first:
            words = introduction(self.project, self.settings, self.dry_run)
            last_watched = self._last_watched and render(self._last_watched)
            self.log("ready", words, dry_run=self.dry_run, last_watched=last_watched)
            events = [state_event(plan), *(event for event in events if event.name != "state")]
        for name, text, fields in events:
            where = {"log": str(self.runs.folder(fields["run"]).log)} if "run" in fields else {}
            if name == "launch" and where:
                text, fields = f"{text} Log: {where['log']}", fields | {"summary": text}
            elif name == "ended":
                fields = self.runs.work(fields["run"]) | fields
                if edited := warnings_of_an_edit(self.runs.folder(fields["run"]), self.settings.check):
                    fields["warnings"] = [*edited, *fields.get("warnings", ())]
                noting = partial(note_end, self.project.home, text, fields, plan.now)
                self.housekeeping.attempt("note the run's end for the session it replaced", noting)
            self.log(name, text, **fields, **where)
        self._post(plan.alerts, self.observer.survey, plan.now)
        if not self.dry_run:
            self.state.save(plan.now)

    def _post(self, alerts: list[Alert], survey: Survey | None, now: int) -> None:
        notifications = [
            notification_for(alert, self.project.name, survey, self._warnings(alert, survey)) for alert in alerts
        ]
        self.state.outbox.add(notifications, now)
        for alert, notification in zip(alerts, notifications, strict=True):
            title, body = notification.title, notification.body
            text = f"Would send: {title}" if self.dry_run else title
            self.log("alert", text, kind=alert.kind, title=title, body=body, summary=alert.headline)

    def _warnings(self, alert: Alert, survey: Survey | None) -> list[str]:
        """Any alert about a run's end may be the night's last, so each has the warnings so far."""
        night, run = self.state.policy_state.night, self.state.policy_state.run
        holder = survey.situation.holder if survey else None
        if alert.kind in _OF_AN_END and night and holder and holder.lease.term == night.term and not self.dry_run:
            latest = [
                {"run": name, "warnings": warnings_of_an_edit(self.runs.folder(name), self.settings.check)}
                for name in self.runs.names()[-1:]
            ]
            edited = [warning["text"] for warning in warnings_of(latest)]
            return edited + self.runs.warnings(night.name, run.id if run else None)
        return []

    def _keep_tasks(self, plan: Plan) -> bool:
        """Whether the plan has changed them, which is something new to decide on."""
        survey = self.observer.survey
        if self.dry_run or not survey or plan.tasks == survey.stored_tasks or self._would_wait():
            return False
        keeping = partial(actions.keep_tasks, self.project, survey.stored_tasks, plan.tasks)
        return self.housekeeping.attempt("keep the tasks", keeping) is not None and plan.tasks != plan.evidence.tasks

    def _act(self, action: Action) -> bool:
        """Whether there is something new to decide on at once."""
        survey, project, attempt = self.observer.survey, self.project, self.housekeeping.attempt
        try:
            match action:
                case TakeLease() | Release() | Beat() | BeatForHolder() | HandOn() if self._would_wait():
                    pass
                case TakeLease() if survey and not self._fault:
                    actions.take_lease(action, survey)
                    attempt("remove old runs", self.runs.tidy)
                    return True
                case Release():
                    actions.release(action, project)
                    return True
                case HandOn():
                    return bool(attempt("free the lease", lambda: actions.hand_on(action, project)))
                case KeepKnown() if self.link:
                    return not self.link.keep_known(action) and not self.link.fault
                case Spawn() if survey and not self.runs.is_starting(action.run):
                    actions.spawn(action, survey, self.settings, self.runs)
                case Beat():
                    attempt("beat for the successor", lambda: actions.beat(action, project))
                case BeatForHolder(note):
                    now = self._clock.read().now
                    attempt("beat for the agent that waits at its prompt", lambda: beat_for_holder(project, note, now))
                case StopRun():
                    attempt("stop the successor", lambda: self.runs.stop(action.id))
                case Swap() | ReadArbiter() if self.link:
                    self.link.ask(action)
            return False
        except LockBusy:
            raise  # No fault of the successor's. The tick fails, which names the process, and is tried again.
        except (MarvinError, OSError) as error:
            if self._came_back_from_a_clean():
                pass  # No fault of the successor's either. The next step tries again.
            elif isinstance(action, TakeLease | Spawn):
                self.runs.fail(action.run, error)
            elif isinstance(action, Release):
                self._unreleased = action.run.id
                self.log("warning", f"Could not record the successor's end: {describe(error)}")
            return True

    def _next_tick(self, plan: Plan, hints: Hints) -> int:
        watch = self.settings.watch
        troubled = plan.policy_state.run or plan.evidence.blind or plan.evidence.strays or self._fault
        glance = min(_GLANCE_IN_TROUBLE if troubled else _GLANCE, watch.quiet_after // 6)
        times = (
            plan.wake_at,
            plan.now + glance,
            self._sweeps.next_due(plan, watch, hints.all_watched),
            None if plan.evidence.blind else self.housekeeping.due_at,
        )
        return min(filter(None, times))
