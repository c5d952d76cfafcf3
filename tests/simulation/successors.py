"""Successors with no process. The real `Runs` prepares each launch, and the world acts out the keeper and the run."""

import io
import json

from marvin_watch.arbiter.permit import load_permit
from marvin_watch.base.times import SECOND
from marvin_watch.base.usage import Usage
from marvin_watch.policy.evidence import Outcome, Process
from marvin_watch.policy.plan import Spawn
from marvin_watch.successors.runs import Runs
from tests.simulation.writers import Cli

START_TAKES = SECOND // 10
STOP_TAKES = 5 * SECOND


class Child:
    """A successor's process. It outlives the watcher."""

    def __init__(self, machine, spawn, argv, handoff):
        self.machine, self.successor, self.argv, self.handoff = machine, spawn.run.successor, argv, handoff
        self.failures, self.dollars, self.spawned = spawn.failures, spawn.dollars, machine.clock
        self.had_pages = bool(machine.watcher.engine.observer.survey.memory.pages)
        self.writer = Cli(machine, spawn.run.agent, spawn.run.token)
        self.unpermitted, self._guarded_until = False, 0
        self.started, self.ending = False, None
        self.traces = {}  # Further fields of its ending.
        self.worked_at, self.open_call, self.hung_on = 0, None, None
        self.usage = Usage()

    def end(self, code, death=None, misconfigured=False):
        if not self.ending:
            self.ending = Outcome(code, f"exited with {code}", death or self.hung_on, misconfigured, **self.traces)
            self.machine.world.witness.ended(self)
            self.machine.poke()

    def show(self, open_call):
        """Its output shows a tool call beginning, or with None ending."""
        self.worked_at, self.open_call = self.machine.clock, open_call
        self.machine.poke()

    def report(self, **usage):
        self.usage = self.usage._replace(**usage)
        self.machine.poke()

    def hang(self, death):
        self.hung_on = death
        self.machine.poke()

    def guard(self):
        """Its keeper holds it to the permit, with or without a watcher."""
        if self.ending or self.unpermitted:
            return
        machine, permit = self.machine, load_permit(self.machine.project.home)
        if permit.token != self.writer.token or not permit.stands(machine.uptime):
            self.unpermitted = True
            machine.after(STOP_TAKES * self.started, self.end, -15 if self.started else None)
        elif machine.uptime >= self._guarded_until:
            self._guarded_until = permit.until
            machine.after(permit.until - machine.uptime, self.guard)

    def process(self):
        at_work = self.worked_at, self.open_call, bool(self.hung_on), self.usage
        return Process(self.started, self.ending, False, *at_work, unpermitted=self.unpermitted)


class Keepers:
    """A machine's successors, by the id of their run."""

    def __init__(self, machine, on_start):
        self.machine, self._on_start = machine, on_start
        self.children, self.latest = {}, None
        self.can_start = True

    def start(self, run, argv, handoff):
        if run.id not in self.children:
            spawn = next(action for action in self.machine.watcher.plan.actions if isinstance(action, Spawn))
            self.children[run.id] = self.latest = Child(self.machine, spawn, argv, handoff)
            self.machine.after(START_TAKES, self._begin, self.latest)

    def hold_to_permit(self):
        if self.machine.world.arbiter and self.latest:
            self.latest.guard()

    def _begin(self, child):
        self.hold_to_permit()
        if not (child.ending or child.unpermitted):
            child.started = True
            self.machine.world.witness.started(child)
            self._on_start(child)
            self.machine.poke()


class _Keeper:
    """As much of its process as `Runs` uses."""

    class _Input(io.BytesIO):
        def close(self):
            pass

    def __init__(self):
        self.stdin = self._Input()

    def poll(self):
        return 0


class SuppliedRuns(Runs):
    def __init__(self, home, keepers):
        super().__init__(home)
        self._supplied, self._keeper = keepers, None

    def warm_up(self):
        self._keeper = _Keeper()
        return self._keeper

    def take_snapshot(self, project, cwd, now):
        """The world has no working trees."""

    def claim_snapshot(self, run):
        pass

    def start(self, run, *more, **options):
        if self._supplied.can_start:
            super().start(run, *more, **options)
            argv = json.loads(self._keeper.stdin.getvalue())["argv"]
            self._supplied.start(run, argv, self.folder(run.id).handoff.read_text())

    def stop(self, run):
        super().stop(run)
        if child := self._supplied.children.get(run):
            child.machine.after(STOP_TAKES, child.end, -15)
        else:
            self._supplied.machine.poke()

    def inspect(self, run, now):
        child = self._supplied.children.get(run.id)
        return child.process() if child else super().inspect(run, now)
