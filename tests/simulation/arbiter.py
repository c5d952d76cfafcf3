"""An arbiter in memory, and the delays on a watcher's line to it."""

from marvin_watch.arbiter.store import NO_ROUTE, ArbiterError, Stored
from marvin_watch.base.times import SECOND

TIME_LIMIT = 10 * SECOND


class Store:
    def __init__(self, world, delay=lambda: SECOND // 10):
        self.world, self.delay = world, delay
        self.stored, self.down, self.swaps = None, False, 0
        self.answers_to_drop = []  # A machine's next swap lands, and it hears no more in that call.
        self.unheard = False
        world.arbiter = self

    def read(self):
        if self.unheard or not self.serves(self.world.acting):
            raise ArbiterError(*NO_ROUTE)
        return self.stored

    def swap(self, expected, content):
        found, machine, version = self.read(), self.world.acting, None
        if expected == (found and found.version):
            self.swaps += 1
            self.put(Stored(version := f"v{self.swaps}", content))
        if machine in self.answers_to_drop and machine.watcher.line.calling:
            self.answers_to_drop.remove(machine)
            self.unheard = True
            raise ArbiterError(*NO_ROUTE)
        return version

    def serves(self, machine):
        return not (self.down or machine.asleep or machine.off_arbiter)

    def put(self, stored):
        self.stored = stored
        self.changed()

    def fail(self, down=True):
        self.down = down
        self.changed()

    def changed(self):
        for machine in self.world.machines.values():
            if machine.watcher and machine.watcher.line:
                machine.watcher.line.poll_soon()


class Line:
    """In place of the thread that serves the real link. A routine reading is made only if it could show news."""

    def __init__(self, watcher):
        self.watcher, self.machine, self.store = watcher, watcher.machine, watcher.world.arbiter
        self.link = watcher.engine.link
        self.calling = self._busy = self._polling = False
        self._saw = None

    def follow(self):
        if self.link.is_asked and not self._busy:
            self._call()

    def poll_soon(self):
        if self.watcher.running and not self._polling:
            self._polling, every = True, self.link.interval
            self.machine.after(every - (self.machine.uptime - self.link.state.tried) % every, self._poll)

    def _poll(self):
        self._polling, shows = False, self._shows()
        if self._busy or self is not self.watcher.line or not self.watcher.running:
            return
        if shows != self._saw or (shows and self.link.state.failure):
            self._call()

    def _shows(self):
        return self.store.serves(self.machine) and [self.store.stored]

    def _call(self):
        self._busy = True
        self.store.world.after(self.store.delay(), self._arrives, self.link.take_request())

    def _arrives(self, request):
        self.calling = True
        with self.machine.acting():
            reading, failure = self.link.carry_out(request)
        self._saw = not failure and self._shows()
        self.calling = self.store.unheard = False
        self.machine.after(TIME_LIMIT if failure else self.store.delay(), self._answered, request, reading, failure)

    def _answered(self, *outcome):
        with self.machine.acting():
            self.link.report(*outcome)
        self._busy = False
        self.poll_soon()
        self.watcher.poke()
