"""One seeded story: machines with their own configs, people who start orchestrators, and every kind of mishap."""

from contextlib import suppress
from functools import partial
from random import Random

from marvin_watch.base.errors import Refused
from marvin_watch.base.times import DAY, HOUR, MINUTE, SECOND
from marvin_watch.ferryman.marvin_records import Brief
from tests.simulation.agents import Orchestrator, act_out
from tests.simulation.arbiter import Store
from tests.simulation.referee import Referee
from tests.simulation.watcher import PHONE, Watcher
from tests.simulation.world import EPOCH, FORGED, POISON, World
from tests.simulation.writers import Cli, Ferry

DAYS = 5
_SKEWS = (0, 0, 0, 20 * SECOND, -20 * SECOND, -HOUR, DAY)
_DOLLARS, _TOKENS, _HOURS = ("max_dollars_per_day", 12), ("max_tokens_per_day", 600_000), ("hours", "22:00-07:00")
_CAPS = ((_TOKENS,), (_DOLLARS,), (_HOURS,), (), (), (), (), (_DOLLARS, _TOKENS, _HOURS))
_CHAIN = ({"preset": "claude"}, {"preset": "codex"}, {"name": "spare", "preset": "claude"})


def tell(seed, days=DAYS, arbiter=False, calm=1, watchers=None):
    """The referee's tally after one story, which ends early if a promise is broken. A lone watcher's is quickest."""
    story = Story(seed, arbiter, calm)
    with story.world:
        story.begin(watchers)
        while story.world.now < EPOCH + days * DAY and not story.referee.tally.violations:
            story.world.run_until(story.world.now + HOUR)
    story.referee.tally["hours"] = (story.world.now - EPOCH) // HOUR
    story.referee.tally["swaps"] = story.world.arbiter.swaps if arbiter else 0
    return story.referee.tally


def _launch_table(per_hour, when_alone, delay, on_idle, caps):
    on = ["gone", "released", *["idle"] * on_idle]
    launch = {"max_per_hour": per_hour, "max_per_day": 4 * per_hour, "when_alone": when_alone, "delay": delay, "on": on}
    return launch | dict(caps)


class Story:
    def __init__(self, seed, arbiter=False, calm=1):
        """Everything happens `calm` times less often, but for the mishaps that are aimed at successors."""
        self.seed, self.arbiter, self.calm = seed, arbiter, calm
        # Delays are drawn apart, so that one more write by the product does not make it another story.
        self.random, self.spending, self._delays = Random(seed), Random(seed), Random(seed)
        self.referee = Referee(seed)
        # Up to `sync_delay`, and mostly far less.
        self.world = self.referee.world = World(self.referee, lambda: int(self._delays.random() ** 3 * 29 * SECOND) + 1)
        self.world.untrusted.add("mallory")
        self.world.hears_every_beacon = False

    def begin(self, watchers):
        random, arbiter = self.random, self.arbiter
        self.odds = random.choice(((8, 1, 1, 0.2), (3, 1, 3, 1), (1, 1, 8, 1)))
        by_chance = random.choice((2, 2, 2, 3) if arbiter else (1, 1, 2, 3))
        watchers = watchers or by_chance
        chains = (1, 2, 3) if arbiter else (0, 1, 2, 3)
        if arbiter:
            self.odds = random.choice(((8, 1, 1, 0.2), (8, 1, 1, 0.2), self.odds))
            Store(self.world, lambda: int(self._delays.random() ** 4 * 4 * SECOND) + 1)
        shared = (random.choice((2, 4)), random.random() < 0.25, random.choice((0, 0, 0, 300)), random.random() < 0.2)
        launch = _launch_table(*shared, _CAPS[self.seed % len(_CAPS)])
        self.world.add_machines("abcd"[: watchers + random.randint(0, 1)])
        self.machines = list(self.world.machines.values())
        for machine in self.machines:
            machine.configure(_CHAIN[: random.choice(chains)], launch=launch, alerts={"urls": [PHONE]})
        self.watchers = [Watcher(machine, self._act_out) for machine in self.machines[:watchers]]
        namesake = self.machine()  # It signs as its machine's successors do.
        self.cast = [(Cli, namesake.name, namesake)]
        self.cast += [
            (kind, name, self.machine()) for kind, name in ((Cli, "alpha"), (Ferry, "ferry"), (Cli, "mallory"))
        ]
        for machine in self.machines:
            machine.skew = random.choice(_SKEWS)
        for watcher in self.watchers:
            watcher.start()
        for mean, event in (
            (12 * HOUR, self._start_orchestrator),
            (12 * HOUR, self._send_message),
            (8 * HOUR, self._ack),
            (4 * DAY, self._pause),
            (12 * HOUR, self._kill_watcher),
            (DAY, self._sleep),
            (DAY, self._split),
            (2 * DAY, self._step_clock),
            (DAY, self._tamper),
            (4 * DAY, partial(self._trouble, "blind")),
            (8 * DAY, partial(self._trouble, "fault")),
        ):
            self._recur(mean, event)
        for mean, event in (
            (2 * DAY, self._fail_arbiter),
            (2 * DAY, self._lose_arbiter),
            (DAY, self._drop_answer),
            (4 * DAY, self._forget),
            (2 * DAY, self._force),
        ) * arbiter:
            self._recur(mean, event)
        self.world.after(MINUTE, self._start_orchestrator)
        self.world.after(0, self.referee.patrol)

    def between(self, least, most):
        return least + int(self.random.random() * (most - least))

    def machine(self):
        return self.random.choice(self.machines)

    def _a_while(self):
        return self.between(SECOND, self.random.choice((MINUTE, HOUR, 8 * HOUR)))

    def _recur(self, mean, event, happen=False):
        if happen:
            event()
        self.world.after(int(self.random.expovariate(1) * mean * self.calm), self._recur, mean, event, True)

    def _act_out(self, child):
        act_out(self, child)
        if self.world.arbiter and self.random.random() < 0.3:
            self.world.after(self.between(SECOND, 5 * MINUTE), self._strike, child)

    def _strike(self, child):
        """By chance alone, a mishap would seldom find a successor at work."""
        machine, length = child.machine, self.between(30 * MINUTE, 2 * HOUR)
        mishaps = (
            (0.7, self._split, machine, length),
            (0.7, self._lose_arbiter, machine, length),
            (0.3, self._kill_watcher, machine.watcher, length),
            (0.15, self._sleep, machine, length),
            (0.1, self._step_clock),
            (0.1, self._force),
        )
        for chance, *mishap in () if child.ending else mishaps:
            if self.random.random() < chance:
                self.world.after(self.between(0, MINUTE), *mishap)

    def _start_orchestrator(self):
        kind, name, machine = self.random.choices(self.cast, (3, 3, 3, 1))[0]
        # Two runs under one name with no token cannot be told apart, and nothing is promised for them.
        if not self.referee.is_running(name):
            self.referee.arrived(writer := kind(machine, name))
            Orchestrator(self, writer)

    def _send_message(self):
        machine = self.machine()
        machine.after(0, Cli(machine, "human").act, "message")

    def _ack(self):
        watcher = self.random.choice(self.watchers)
        if not watcher.machine.asleep:
            with Cli(watcher.machine, watcher.machine.name).commands() as marvin:
                marvin.ack()
            self.referee.acked()

    def _pause(self):
        watcher = self.random.choice(self.watchers)
        if watcher.running and not watcher.machine.asleep:
            with Cli(watcher.machine, watcher.machine.name).commands() as marvin:
                marvin.pause(self._a_while() / SECOND)

    def _kill_watcher(self, watcher=None, length=None):
        watcher = watcher or self.random.choice(self.watchers)
        if not watcher.running or watcher.dies_in is not None:
            return
        self.referee.tally["restarts"] += 1
        watcher.on_stop = lambda: watcher.machine.after(length or self._a_while(), watcher.start)
        match self.random.randrange(4):
            case 0:
                watcher.stop(sign_off=self.random.random() < 0.5 and not watcher.machine.asleep)
            case 1:
                watcher.dies_in = self.random.randrange(20)
            case _:
                watcher.dies_in, watcher.dies_when_acting = self.random.randrange(12), True

    def _sleep(self, machine=None, length=None):
        if not (machine := machine or self.machine()).asleep:
            machine.sleep()
            self.world.after(length or self._a_while(), self._wake, machine)

    def _wake(self, machine):
        machine.wake()
        self.referee.woke(machine)

    def _split(self, machine=None, length=None):
        if len(self.machines) > 1 and not (machine := machine or self.machine()).cut_off:
            machine.cut()
            self.referee.tally["splits"] += 1
            self.world.after(length := length or self._a_while(), machine.cut, False)
            if self.world.arbiter and self.random.random() < 0.3:
                self._lose_arbiter(machine, length)

    def _lose_arbiter(self, machine=None, length=None):
        if not (machine := machine or self.machine()).off_arbiter:
            machine.lose_arbiter()
            self.referee.tally["outages"] += 1
            self.world.after(length or self._a_while(), machine.lose_arbiter, False)

    def _fail_arbiter(self):
        if not (store := self.world.arbiter).down:
            store.fail()
            self.referee.tally["outages"] += 1
            self.world.after(self._a_while(), store.fail, False)

    def _drop_answer(self):
        self.world.arbiter.answers_to_drop.append(self.random.choice(self.watchers).machine)

    def _forget(self):
        store = self.world.arbiter
        copy = self.random.choice((None, store.stored))
        self.world.after(self._a_while(), self._restore, copy)

    def _restore(self, copy):
        self.referee.tally["restores"] += 1
        self.world.arbiter.put(copy)

    def _force(self):
        """The human puts the holder out, and lets go at once."""
        if not (machine := self.machine()).asleep:
            with suppress(Refused):
                (writer := Cli(machine, "boss")).take(force=True)
                self.referee.tally["forced"] += 1
                self.referee.left(writer, on_purpose=True)
                writer.release()

    def _step_clock(self):
        machine = self.machine()
        if step := self.random.choice(_SKEWS) - machine.skew:
            machine.step_clock(step)

    def _tamper(self):
        machine = self.machine()
        paths = [path for path, file in machine.files.items() if path[0] in ("brief", "holding") and file.record]
        if not paths or machine.asleep:
            return
        record = machine.files[path := self.random.choice(paths)].record
        match self.random.choice(("forge", "delete", "replay")):
            case "forge":
                text = {"objective" if isinstance(record, Brief) else "note": POISON}
                machine.plant(path, record._replace(signature=FORGED, **text))
            case "delete":
                machine.plant(path, None)
            case "replay":
                machine.after(self._a_while(), machine.plant, path, record)

    def _trouble(self, kind):
        def set_to(why):
            if kind == "blind":
                watcher.blind = why
            else:
                watcher.fill_disk(bool(why))
            self.referee.watcher_changed(watcher.machine)
            watcher.poke()

        watcher = self.random.choice(self.watchers)
        set_to(f"Trouble at {self.world.now}.")
        self.world.after(self._a_while(), set_to, None)
