"""True time, the machines, and the sync that carries records between them."""

import heapq
from itertools import count
from typing import NamedTuple

from marvin_watch.arbiter.claims import Known
from marvin_watch.base.times import HOUR, SECOND
from marvin_watch.channel import timestamps
from marvin_watch.memory.terms import LocalTerm
from tests.simulation.disk import Disk

EPOCH = timestamps.parse("2026-03-02T08:00:00Z")


class File(NamedTuple):
    version: int
    record: object  # None once deleted.
    author: object = None  # The orchestrator that really wrote it.


class World:
    def __init__(self, witness, delay=lambda: SECOND):
        """`witness` is told what really happens. `delay` gives each record's time on its way."""
        self.witness, self.delay = witness, delay
        self.now = EPOCH
        self.machines = {}
        self.untrusted = set()
        self.arbiter = None
        self.serial = count(1)
        self._queue = []

    def after(self, delay, step, *args):
        heapq.heappush(self._queue, (self.now + delay, next(self.serial), step, args))

    def run_until(self, end):
        while self._queue and self._queue[0][0] <= end:
            self.now, _, step, args = heapq.heappop(self._queue)
            step(*args)
        self.now = end

    def rewire(self):
        """A link came or went: machines that reach each other catch up, each file in its own time."""
        for machine in self.machines.values():
            for other in machine.neighbours():
                for path, file in machine.files.items():
                    if other.lacks(path, file):
                        self.after(self.delay(), other.receive, machine, path, file)
            if machine.watcher:
                machine.watcher.links_changed()
        if self.arbiter:
            self.arbiter.changed()


class Machine:
    def __init__(self, world, name):
        self.world, self.name = world, name
        self.skew = 0
        self.asleep = self.cut_off = self.off_arbiter = False
        self.known, self.booted = Known(name), EPOCH - HOUR * (1 + len(world.machines))
        self.files = {}
        self.disk = Disk(world.untrusted)
        self.local = LocalTerm()
        self.watcher = None
        self._frozen = []
        world.machines[name] = self

    @property
    def clock(self):
        return self.world.now + self.skew

    @property
    def uptime(self):
        return self.world.now - self.booted

    def keep(self, known):
        self.known = known
        if self.watcher:
            self.watcher.guard_children()

    def after(self, delay, step, *args):
        """A step of a process on this machine. It waits while the machine sleeps."""
        self.world.after(delay, self._run, step, args)

    def _run(self, step, args):
        if self.asleep:
            self._frozen.append((step, args))
        else:
            step(*args)

    def reaches(self, other):
        return not (self.asleep or self.cut_off or other.asleep or other.cut_off)

    def neighbours(self):
        return [other for other in self.world.machines.values() if other is not self and self.reaches(other)]

    def lacks(self, path, file):
        return path not in self.files or self.files[path].version < file.version

    def write(self, path, record, author=None):
        file = File(next(self.world.serial), record, author)
        self._land(path, file)
        for other in self.neighbours():
            self.world.after(self.world.delay(), other.receive, self, path, file)

    def receive(self, sender, path, file):
        if self.reaches(sender) and self.lacks(path, file):
            self._land(path, file)

    def _land(self, path, file):
        self.files[path] = file
        self.disk.put(path, file.record, self.clock)
        self.world.witness.landed(self, path, file)
        if self.watcher:
            self.watcher.file_changed(path, file.record)

    def sleep(self):
        self.asleep = True
        self._relink()

    def wake(self):
        self.asleep = False
        if self.watcher:
            self.watcher.settle()
            self.watcher.guard_children()
        self._relink()
        frozen, self._frozen = self._frozen, []
        for step, args in frozen:
            self.after(self.world.delay(), step, *args)

    def cut(self, off=True):
        self.cut_off = off
        self._relink()

    def lose_arbiter(self, off=True):
        self.off_arbiter = off
        self.world.arbiter.changed()

    def step_clock(self, step):
        self.skew += step
        self.world.witness.clock_stepped(self, step)
        if self.watcher:
            self.watcher.settle(step)

    def _relink(self):
        self.world.witness.relinked(self)
        self.world.rewire()
