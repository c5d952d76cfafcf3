"""The watcher's shell, in the model: look, decide, save, act. It can be killed between any two of those."""

from dataclasses import replace
from typing import NamedTuple

from marvin_watch import agents
from marvin_watch.base.times import DAY, SECOND
from marvin_watch.base.usage import Usage
from marvin_watch.memory import notes
from marvin_watch.memory.arrivals import Arrivals
from marvin_watch.memory.situation import Situation, assess
from marvin_watch.policy.decide import decide
from marvin_watch.policy.evidence import Evidence, Outcome, Pause, Peer, Process
from marvin_watch.policy.peers import beacon_interval
from marvin_watch.policy.plan import Beat, BeatForHolder, Note, ReadArbiter, Release, Spawn, StopRun, Swap, TakeLease
from marvin_watch.policy.state import PolicyState
from marvin_watch.state.spellings import POLICY_STATE
from tests.simulation.arbiter import Link
from tests.simulation.writers import Cli, as_loaded

START_TAKES = SECOND // 10
STOP_TAKES = 5 * SECOND
SENDING_TAKES = SECOND // 10
_KEYS_PUBLISHED = 50


class Killed(Exception):
    pass


class Beacon(NamedTuple):
    incidents: tuple = ()
    sending: tuple = ()
    alerted: tuple = ()
    launched: str = ""
    signed_off: bool = False
    pause: Pause = Pause()
    acked: frozenset = frozenset()
    plea: tuple | None = None
    hears: tuple = ()


class Child:
    """A successor's process. It outlives the watcher."""

    def __init__(self, watcher, run, failures, dollars=None):
        self.machine, self.successor, self.failures = watcher.machine, run.successor, failures
        self.situation, self.memory = watcher.situation, watcher.machine.disk.memory(watcher.machine.clock)
        self.writer = Cli(watcher.machine, run.agent, watcher.rules, run.token, successor=True)
        self.unpermitted, self._guarded_until = False, 0
        self.started, self.ending = False, None
        self.traces = {}  # Further fields of its ending.
        self.worked_at, self.open_call, self.hung_on = 0, None, None
        self.usage, self.dollars, self.spawned = Usage(), dollars, watcher.machine.clock

    def end(self, code, death=None, misconfigured=False):
        if not self.ending:
            self.ending = Outcome(code, f"exited with {code}", death or self.hung_on, misconfigured, **self.traces)
            self.machine.world.witness.ended(self)
            self.machine.watcher.poke()

    def show(self, open_call):
        """Its output shows a tool call beginning, or with None ending."""
        self.worked_at, self.open_call = self.machine.clock, open_call
        self.machine.watcher.poke()

    def report(self, **usage):
        self.usage = self.usage._replace(**usage)
        self.machine.watcher.poke()

    def hang(self, death):
        self.hung_on = death
        self.machine.watcher.poke()

    def guard(self):
        """Its keeper holds it to the permit, with or without a watcher."""
        machine, permit = self.machine, self.machine.known.permit
        if self.ending or self.unpermitted:
            return
        if permit.token != self.writer.token or not permit.stands(machine.uptime):
            self.unpermitted = True
            machine.after(STOP_TAKES * self.started, self.end, -15 if self.started else None)
        elif machine.uptime >= self._guarded_until:
            self._guarded_until = permit.until
            machine.after(permit.until - machine.uptime, self.guard)

    def process(self):
        at_work = self.worked_at, self.open_call, bool(self.hung_on), self.usage
        return Process(self.started, self.ending, False, *at_work, unpermitted=self.unpermitted)


class Watcher:
    def __init__(self, machine, settings, on_start):
        """`on_start` is given each successor's process, to act it out."""
        self.machine, self.world, self.settings, self.on_start = machine, machine.world, settings, on_start
        self.rules = settings.rules
        self.vendors = {successor.name: successor.preset for successor in settings.successor if successor.preset}
        self.titles = {name: agents.named(vendor).title for name, vendor in self.vendors.items()}
        self.policy_state = PolicyState()
        # What is on disk.
        self.saved, self.arrivals, self.outbox, self.sent = PolicyState(), Arrivals(), [], {}
        self.woken, self.at_work = {}, None
        self.pause, self.acked, self.children = Pause(), frozenset(), {}
        self.noted = {}  # What the session notes add to the evidence.
        self.screen = None
        # What goes wrong.
        self.blind = self.fault = None
        self.dies_in, self.dies_when_acting = None, False  # In so many steps; counted from its next action.
        self.spawns, self.on_stop = True, lambda: None
        self.running, self.beacon, self.verdict, self.situation = False, None, None, Situation()
        self._heard = {}  # Each peer's beacon, and when it was last heard; None while its beacons keep coming.
        self._alarm = self._poked = self.latest_child = None
        self.link = self.world.arbiter and Link(self)
        machine.watcher = self

    def start(self):
        self.policy_state = POLICY_STATE.validate_json(POLICY_STATE.dump_json(self.saved, by_alias=True))
        self.arrivals = as_loaded(self.arrivals, self.machine.clock)
        self._assessed = max(0, len(self.machine.disk.sightings) - 200)
        self.running, self.beacon, self.dies_in, self.dies_when_acting = True, None, None, False
        self.link = self.world.arbiter and Link(self)
        self.world.witness.watcher_changed(self.machine)
        self.settle()

    def guard_children(self):
        if self.link and self.latest_child:
            self.latest_child.guard()

    def stop(self, sign_off=False):
        if sign_off and self.beacon:
            self.machine.write(("watch", self.machine.name), self.beacon._replace(signed_off=True))
        self.running = False
        self.on_stop()
        self.world.witness.watcher_changed(self.machine)
        for other in self.machine.neighbours():
            if other.watcher:
                other.watcher.note_silences()

    def settle(self, step=0):
        if self.running:
            if step:
                self.policy_state = self.policy_state.shifted(step)
                self.arrivals.shift(step)
                self._heard = {name: (beacon, at and at + step) for name, (beacon, at) in self._heard.items()}
            self.policy_state = replace(self.policy_state, settled_at=self.machine.clock + self.settings.watch.settle)
            if self.link:
                self.link.ask(ReadArbiter())
            self._poked = False
            self.poke()

    def set_pause(self, length):
        now = self.machine.clock
        self.pause = Pause(max(now, self.saved.pause.set_at + 1), now + length)
        self.poke()

    def ack(self):
        seen = [key for beacon, _ in self._heard.values() for key in beacon.incidents]
        self.acked |= {*seen, *(incident.ack_key for incident in self.saved.incidents.values())}
        self.poke()

    def file_changed(self, path, record):
        if path[0] != "watch":
            self.poke()
        elif path[1] != self.machine.name:
            before, silent_since = self._heard.get(path[1], (Beacon(), 1))
            self._heard[path[1]] = (record, None)
            # For speed: a peer's progress with its alerts is only looked at while one of ours waits.
            only_alerts = not silent_since and before[3:] == record[3:]
            self.note_silences(look=not only_alerts or bool(self.policy_state.waiting))

    def links_changed(self):
        self.beacon = None  # The next one is news to whoever could not hear the last.
        self.note_silences()

    def note_silences(self, look=True):
        for name, (beacon, silent_since) in self._heard.items():
            other = self.world.machines[name]
            if silent_since is None and not (other.watcher.running and other.reaches(self.machine)):
                self._heard[name] = (beacon, self.machine.clock)
                look = True
        if look:
            self.poke()

    def poke(self):
        if self.running and not self._poked:
            self._poked = True
            self.machine.after(1000, self._poke_arrives)

    def _poke_arrives(self):
        self._poked = False
        self._tick()

    def _ring(self, alarm):
        if alarm == self._alarm:
            self._tick()

    def _tick(self):
        if not self.running:
            return
        try:
            for _ in range(10):
                if not self._decide_and_act():
                    return
            raise AssertionError(f"{self.machine.name} acts without end: {self.policy_state.run}")
        except Killed:
            self.stop()

    def _decide_and_act(self):
        now = self.machine.clock
        plan = decide(self.policy_state, self._look(now), self.settings, now, f"token-{next(self.world.serial)}")
        self.dies_when_acting &= not (plan.actions or plan.alerts)
        self._step()
        self.policy_state, self.verdict = plan.policy_state, plan.verdict
        if not self.fault:
            self.saved = plan.policy_state
        # A key that was used before is not sent again, so a rule that reuses one loses its alert.
        self.outbox += (alert for alert in plan.alerts if alert.key not in self.sent)
        if self.outbox:
            self.machine.after(SENDING_TAKES, self._send)
        for action in plan.actions:
            self._step()
            self._do(action)
        self._step()
        self._publish()
        alarm = plan.wake_at and plan.wake_at - self.machine.skew
        if alarm != self._alarm:
            self._alarm = alarm
            if alarm:
                self.machine.after(alarm - self.world.now, self._ring, alarm)
        return any(isinstance(action, TakeLease | Release) for action in plan.actions)

    def _step(self):
        if self.dies_in is not None and not self.dies_when_acting:
            self.dies_in -= 1
            if self.dies_in < 0:
                raise Killed

    def _look(self, now):
        disk, run = self.machine.disk, self.policy_state.run
        memory = disk.memory(now)
        blind = self.blind or ("The records have vanished." if memory.vanished else None)
        if not blind:
            sightings, self._assessed = disk.sightings[self._assessed :], len(disk.sightings)
            self.situation = assess(memory, self.machine.local, sightings, self.arrivals, self.rules, now)
            self.arrivals = self.situation.arrivals
            self.arrivals.watching = True
            disk.keep_last_good(memory, now)
        child = run and self.children.get(run.id)
        peers, pause, acked = [], self.pause, self.acked
        every = beacon_interval(self.settings.watch)
        for name, (beacon, silent_since) in self._heard.items():
            trusted = name not in self.world.untrusted
            # Beacons are too many to send one by one: while they keep coming, the date of a later one stands in.
            heard = silent_since or now + DAY
            peers.append(Peer(name, trusted, heard, every, beacon.signed_off, *beacon[:4]))
            if trusted:
                pause, acked = pause if pause.set_at >= beacon.pause.set_at else beacon.pause, acked | beacon.acked
        death = self.situation.holder and self.situation.holder.lease.death
        cli = death and death.vendor and agents.find(death.vendor)
        return Evidence(
            self.machine.name,
            self.situation,
            disk.workload(),
            blind,
            tuple(map(str, memory.problems)),
            self.fault,
            child.process() if child else Process(),
            vendors=self.vendors,
            titles=self.titles,
            holder_title=cli.title if cli else "",
            peers=tuple(peers),
            pause=pause,
            acked=acked,
            woken=self.woken,
            at_work=self.at_work,
            **self.noted,
            arbiter=self.link and self.link.evidence([(name, each) for name, (each, _) in self._heard.items()]),
            screen=self.screen if self.machine.local.term and not self.machine.local.token else None,
        )

    def _do(self, action):
        match action:
            case TakeLease(run, within) if not self.fault:
                self.world.witness.taking(self.machine)
                Cli(self.machine, run.agent, self.rules, run.token).take_for_run(
                    notes.spell(notes.Note(excuse=within, starting=True))
                )
            case Spawn(run, failures, dollars) if run.id not in self.children and self.spawns:
                self.children[run.id] = self.latest_child = Child(self, run, failures, dollars)
                self.machine.after(START_TAKES, self._begin, self.children[run.id])
            case Beat(run, note):
                Cli(self.machine, run.agent, self.rules, run.token).beat_for(note)
            case BeatForHolder(note):
                Cli(self.machine, self.situation.holder.lease.agent, self.rules).beat_for(note)
            case Note(_, known):
                self.machine.keep(known)
            case Swap() | ReadArbiter():
                self.link.ask(action)
            case StopRun(id) if id in self.children:
                self.machine.after(STOP_TAKES, self.children[id].end, -15)
            case StopRun(id):
                self.children[id] = Child(self, self.policy_state.run, ())
                self.children[id].end(None)
            case Release(run, note) if self.machine.local.token == run.token:
                Cli(self.machine, run.agent, self.rules, run.token).release(notes.spell(note))

    def _begin(self, child):
        self.guard_children()
        if not (child.ending or child.unpermitted):
            child.started = True
            self.world.witness.started(child)
            self.on_start(child)
            self.poke()

    def _send(self):
        if self.running:
            alerts, self.outbox = self.outbox, []
            for alert in alerts:
                if alert.key not in self.sent:
                    self.sent[alert.key] = alert
                    self.world.witness.alerted(self.machine, alert)
            self._publish()

    def _publish(self):
        policy_state = self.policy_state
        beacon = Beacon(
            tuple(incident.ack_key for incident in policy_state.incidents.values()),
            tuple(alert.key for alert in self.outbox),
            self._latest_keys(),
            policy_state.last_run[0] if policy_state.last_run else "",
            pause=self.pause,
            acked=self.acked,
            plea=self.machine.known.plea,
            hears=tuple(promise.plea for promise in self.machine.known.promises),
        )
        if beacon != self.beacon:
            self.beacon = beacon
            self.machine.write(("watch", self.machine.name), beacon)

    def _latest_keys(self):
        before = self.beacon.alerted if self.beacon else ()
        unchanged = before and before[-1] == next(reversed(self.sent))
        return before if unchanged else tuple(self.sent)[-_KEYS_PUBLISHED:]
