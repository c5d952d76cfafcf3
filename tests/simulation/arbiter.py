"""The arbiter in the model: the store, a watcher's line to it, and a command's call on it."""

from marvin_watch.arbiter.claims import EMPTY, Reading, learn, pace_of
from marvin_watch.base.errors import Refused
from marvin_watch.base.times import SECOND
from marvin_watch.memory.claiming import claim_for, refuse_if_ended
from marvin_watch.policy.evidence import Arbitration
from marvin_watch.policy.plan import ReadArbiter, Swap

TIME_LIMIT = 10 * SECOND
FAILURE = "The arbiter cannot be reached."


class Store:
    def __init__(self, world, delay=lambda: SECOND // 10):
        self.world, self.delay = world, delay
        self.version, self.claim, self.down, self.swaps = EMPTY, None, False, 0
        world.arbiter = self

    def serves(self, machine):
        return not (self.down or machine.asleep or machine.off_arbiter)

    def read(self, machine, asked):
        trusted = self.claim and self.claim.signed_by not in self.world.untrusted - {machine.name}
        return Reading(self.version, self.claim if trusted else None, asked, machine.uptime)

    def swap(self, machine, expected, claim):
        if expected == self.version:
            self.swaps += 1
            self.put(f"v{self.swaps}", claim._replace(signed_by=machine.name))

    def put(self, version, claim):
        self.version, self.claim = version, claim
        self.changed()

    def fail(self, down=True):
        self.down = down
        self.changed()

    def changed(self):
        for machine in self.world.machines.values():
            if machine.watcher:
                machine.watcher.link.poll_soon()

    def win(self, machine, request, rules, token):
        """As `memory/asking.py` does it."""
        refuse_if_ended(machine.known, request)
        if not self.serves(machine):
            raise Refused
        pace, uptime = pace_of(rules), machine.uptime
        machine.keep(learn(machine.known, self.read(machine, uptime), pace))
        watched = bool(machine.watcher and machine.watcher.running)
        claim = claim_for(machine.known, request._replace(watched=watched), rules, uptime, machine.clock)
        self.swap(machine, self.version, claim)
        known = learn(machine.known, self.read(machine, uptime), pace)
        machine.keep(known._replace(permit=known.permit._replace(token=token or "")))
        return claim


class Link:
    """As `watcher/arbiter_link.py`. For speed, a routine reading is made only if it could show something new."""

    def __init__(self, watcher):
        self.watcher, self.machine, self.store = watcher, watcher.machine, watcher.world.arbiter
        self.look = pace_of(watcher.rules).look
        self.reading, self.busy, self.tried, self.failure, self.failing_since = None, False, 0, "", 0
        self.drops_answers = 0  # Of so many swaps, which land all the same.
        self._polling = False

    def evidence(self, beacons):
        pleas = tuple(each.plea for name, each in beacons if each.plea and name not in self.store.world.untrusted)
        state = self.reading, self.busy, self.tried, self.failure, self.failing_since
        hears = {name: beacon.hears for name, beacon in beacons}
        return Arbitration(self.machine.uptime, self.machine.known, *state, pleas, hears)

    def ask(self, request):
        if not self.busy:
            self.busy = True
            self.store.world.after(self.store.delay(), self._arrives, request, self.machine.uptime)

    def poll_soon(self):
        if self.watcher.running and not self._polling:
            self._polling, every = True, self.look // 4 if self.failure else self.look
            self.machine.after(every - (self.machine.uptime - self.tried) % every, self._poll)

    def _poll(self):
        self._polling, store = False, self.store
        if self.busy or self is not self.watcher.link:
            return
        shows = store.version if store.serves(self.machine) else None
        if shows != (self.reading and self.reading.version) or (shows and self.failure):
            self.ask(ReadArbiter())

    def _arrives(self, request, asked):
        store, machine, served = self.store, self.machine, self.store.serves(self.machine)
        if served and isinstance(request, Swap):
            store.swap(machine, *request)
            if self.drops_answers:
                self.drops_answers, served = self.drops_answers - 1, False
        reading = store.read(machine, asked) if served else None
        machine.after(store.delay() if served else TIME_LIMIT, self._answered, request, reading)

    def _answered(self, request, reading):
        uptime = self.machine.uptime
        if reading or isinstance(request, ReadArbiter):
            self.reading = reading and reading._replace(answered=uptime)
        self.failing_since = self.failing_since if self.failure else uptime
        self.busy, self.tried, self.failure = False, uptime, "" if reading else FAILURE
        self.poll_soon()
        self.watcher.poke()
