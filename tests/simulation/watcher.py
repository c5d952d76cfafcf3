"""The real engine on a machine of the world. This stands in for `ProjectLoop`: the waiting, and the sending."""

from contextlib import closing
from copy import copy
from dataclasses import replace

from marvin_watch.base.errors import MarvinError
from marvin_watch.base.times import SECOND
from marvin_watch.memory.writer import writing
from marvin_watch.policy.plan import BeatForHolder
from marvin_watch.state.budget_store import BudgetStore
from marvin_watch.state.lock import WatcherLock
from marvin_watch.watcher.engine import Engine, Hints
from marvin_watch.watcher.file_events import matters
from marvin_watch.watcher.journal import Journal
from tests.simulation.arbiter import Line
from tests.simulation.successors import Keepers, SuppliedRuns
from tests.simulation.writers import Cli

PHONE = "json://127.0.0.1/phone"  # Nothing is sent to it: alerts are taken out of the outbox.
SENDING_TAKES = SECOND // 10


class Killed(BaseException):
    pass


class _Log(Journal):
    def __init__(self, entries):
        self._as_json, self._entries = True, entries

    def write(self, *event, **fields):
        self._entries.append(entry := super().write(*event, **fields))
        return entry

    def _put(self, line):
        pass


class _Engine(Engine):
    """The world has no agent CLIs, so it supplies what their hooks and accounts would show."""

    supplied: "Watcher"

    def gather(self, now):
        watcher, evidence = self.supplied, super().gather(now)
        local = evidence.situation.local
        screen = evidence.screen or (watcher.screen if local.term and not local.token else None)
        return replace(evidence, screen=screen, vendors=evidence.vendors | watcher.accounts, **watcher.by_hooks)

    def _act(self, action):
        if not isinstance(action, BeatForHolder):
            return super()._act(action)
        with writing(self.project, self.plan.evidence.situation.holder.lease.agent, None) as writer:
            writer.beat_for(action.note)
        return False


class Watcher:
    """It never glances, so a rule that forgets its deadline is late. It can be killed before any write."""

    def __init__(self, machine, on_start=lambda child: None):
        """`on_start` is given each successor's process, to act it out."""
        self.machine, self.world, self.settings = machine, machine.world, machine.settings
        self.keepers = Keepers(machine, on_start)
        self.screen, self.by_hooks, self.accounts = None, {}, {}
        self.blind = None
        self.dies_in, self.dies_when_acting = None, False  # In so many writes; counted from its next action.
        self.running, self.on_stop = False, lambda: None
        self.engine = self.line = None
        self.log, self.sent = [], {}
        self._alarm, self._poked = None, False
        machine.watcher = self

    @property
    def plan(self):
        return self.engine.plan

    def plan_now(self):
        """Its latest, with the time of now."""
        plan = copy(self.plan)
        plan.now = self.machine.clock
        return plan

    def change_budget(self, change):
        """As another of the user's watchers would."""
        budgets = BudgetStore(self.machine.project.home, self.settings)
        with self.machine.acting(), budgets.locked() as budget:
            assert budgets.save(change(budget), self.machine.clock)
        self.poke()

    def events(self, event, **fields):
        return [entry for entry in self.log if (fields | {"event": event}).items() <= entry.items()]

    def start(self):
        project = self.machine.project
        with self.machine.acting():
            self._lock = self.world.enter_context(closing(WatcherLock(project.home)))
            runs = SuppliedRuns(project.home, self.keepers)
            self.engine = _Engine(project, self.settings, self.machine, _Log(self.log), self._lock, runs)
        self.engine.supplied = self
        surveyor = self.engine.observer.surveyor
        surveyor.survey = self._unless_blind(surveyor.survey)
        self.line = self.world.arbiter and Line(self)
        self.running, self.dies_in, self.dies_when_acting = True, None, False
        self._hints, self._poked = Hints(), False
        self.world.witness.watcher_changed(self.machine)
        for machine in (self.machine, *self.machine.neighbours()):
            machine.poke()

    def stop(self, sign_off=False):
        if sign_off:
            with self.machine.acting():
                self.engine.close()
        self.running = False
        self._lock.close()
        self.on_stop()
        self.world.witness.watcher_changed(self.machine)

    def fill_disk(self, full=True):
        """It tries a save at once, and so knows."""
        self.machine.disk_full = full
        if self.running:
            with self.machine.acting():
                self.engine.state.save(self.machine.clock, always=True)
        self.poke()

    def wake(self):
        self.keepers.hold_to_permit()
        self._poked = False
        self.poke()

    def poke(self, file=None):
        """As a file event does."""
        if not self.running or (file and not matters(self.machine.project, file)):
            return
        if file:
            self._hints.files.add(file)
        if not self._poked:
            self._poked = True
            self.machine.after(1000, self._poke_arrives)

    def _unless_blind(self, survey):
        def look(now):
            if self.blind:
                raise MarvinError(self.blind)
            return survey(now)

        return look

    def _poke_arrives(self):
        if self._poked:
            self._poked = False
            self._tick()

    def _ring(self, alarm):
        if alarm == self._alarm:
            self._tick()

    def _tick(self):
        if not self.running:
            return
        hints, self._hints = self._hints, Hints()
        try:
            with self.machine.acting(Cli.of_watcher(self.machine), self._before_write):
                self.engine.tick(hints)
        except Killed:
            self.stop()
            return
        if self.engine.state.outbox.contents.items:
            self.machine.after(SENDING_TAKES, self._send)
        if self.line:
            self.line.follow()
        self._set_alarm()

    def _before_write(self):
        if self.plan and (self.plan.actions or self.plan.alerts):
            self.dies_when_acting = False
        if self.dies_in is not None and not self.dies_when_acting:
            self.dies_in -= 1
            if self.dies_in < 0:
                raise Killed

    def _set_alarm(self):
        # A beacon that no other watcher could hear is not worth a tick.
        heard = any(other.watcher and other.watcher.running for other in self.machine.neighbours())
        times = self.plan.wake_at, heard and not self.plan.evidence.blind and self.engine.housekeeping.due_at
        due = min(filter(None, times), default=None)
        alarm = due and max(due - self.machine.skew, self.world.now + 1000)
        if alarm != self._alarm:
            self._alarm = alarm
            if alarm:
                self.world.first_at(alarm, self.machine.run, self._ring, alarm)

    def _send(self):
        if not self.running:
            return
        outbox = self.engine.state.outbox
        for destination in outbox.destinations:
            for notification in outbox.pending(destination):
                outbox.mark_sent(notification, destination)
                # A key that was used before counts as a copy, so a rule that reuses one loses its alert.
                if notification.key not in self.sent:
                    self.sent[notification.key] = notification
                    self.world.witness.alerted(self.machine, notification)
        self.poke()
