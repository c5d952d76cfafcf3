"""Three machines, each with its own project folder, copy of the channel, Syncthing and watcher."""

import json
import time
from contextlib import ExitStack, suppress
from datetime import datetime

import psutil

from marvin_watch.base.times import MINUTE
from tests.real.daemons import Daemon
from tests.real.syncthing import Syncthing
from tests.support.site import MARVIN_WATCH, PATIENCE, Site, wait_for

SYNC_DELAY = 2
WATCH = {"quiet_after": 10, "sync_delay": SYNC_DELAY, "grace": 0, "settle": SYNC_DELAY}
OBJECTIVE = "Ship the importer"

# It keeps the brief until it is told that it was replaced.
_WORK = 'while marvin-watch brief --next "Carry on" 2> told; do sleep 1.5; done'
WORKS = {"name": "works", "command": ["sh", "-c", f"cat > handoff.$$; {_WORK}"]}


def seconds(timestamp):
    return datetime.fromisoformat(timestamp).timestamp()


def crash(run):
    """Kill the orchestrator under `run`, which records the death at once."""
    [orchestrator] = psutil.Process(run.process.pid).children()
    orchestrator.kill()
    run.process.wait(PATIENCE)


class Machine(Site):
    def __init__(self, folder, name, host=None):
        super().__init__(folder / "shop", name, folder / "Sync", init=False)
        self.host, self.program = host, [*(host.inside if host else ()), *MARVIN_WATCH]
        self.syncthing = Syncthing(folder / "syncthing", self.channel, host)
        self.watcher = None

    def handoffs(self):
        """What each successor that started here was given."""
        return [file.read_text() for file in self.root.glob("handoff.*")]

    def told(self):
        """What a refused `brief` said to the orchestrator here."""
        return (self.root / "told").read_text()

    def watchers(self):
        return {row["name"]: row["state"] for row in self.json("status")["watchers"]}

    def let_watch_for(self, duration):
        """Wait until its watcher's beacon shows that it has been deciding for this many seconds."""
        until, beacon = time.time() + duration, f"marvin/watch/watcher.{self.agent}.json"
        wait_for(lambda: seconds(self.record(beacon)["at"]) > until, "a later beacon")

    def hears(self, other):
        """Whether the other's beacon is here, at the pace of a watcher that knows it has company."""
        with suppress(FileNotFoundError):
            return self.record(f"marvin/watch/watcher.{other.agent}.json")["every_ns"] < MINUTE
        return False

    def has(self, other, path):
        """Whether the other's copy of this file is here."""
        with suppress(FileNotFoundError):
            return (self.channel / path).read_bytes() == (other.channel / path).read_bytes()
        return False


class Fleet(ExitStack):
    def __init__(self, folder, watch, phone, hosts=(None, None, None)):
        super().__init__()
        self._watch, self.phone = watch, phone
        named = zip(("alpha", "bravo", "charlie"), hosts, strict=False)
        self.machines = [Machine(folder / name, name, host) for name, host in named]
        vars(self).update({machine.agent: machine for machine in self.machines})

    def connect(self):
        instances = [machine.syncthing for machine in self.machines]
        for instance in instances:
            instance.share_with([other for other in instances if other is not instance])
            self.callback(instance.kill)
            instance.start()
        if not self.alpha.host:
            wait_for(lambda: all(instance.links() == 2 for instance in instances), "Syncthing to connect")

    def join(self, trusted=("alpha", "bravo", "charlie")):
        """As a user does. `init` trusts the names that are there already, and the later ones take `trust`."""
        for place, machine in enumerate(self.machines):
            machine.run("init", "--agent", machine.agent, "--channel", machine.channel)
            self.synced(machine, f"agents/{machine.agent}.json")
            for earlier in self.machines[:place] if machine.agent in trusted else ():
                earlier.run("trust", machine.agent)

    def watch(self, alerts=(), launch=(), **successors):
        """Start every watcher, with the successors given by machine, and let them hear each other."""
        alerts = {"urls": [self.phone.url], **dict(alerts)}
        for machine in self.machines:
            machine.configure(successors.get(machine.agent, ()), watch=WATCH, alerts=alerts, launch=dict(launch))
            self.start_watcher(machine)
        for machine in self.machines:
            machine.watcher.wait("state")
            wait_for(lambda machine=machine: all(map(machine.hears, self.machines)), "the others' beacons")

    def start_watcher(self, machine):
        # Linux shares the processor out by session, so a busy neighbour cannot starve this machine.
        machine.watcher = self._watch(machine, ready=False, program=["setsid", *machine.program])

    def hold(self, machine, under_run=False):
        """Start an orchestrator there, and wait until every machine has its brief."""
        script = f'marvin-watch brief --objective "{OBJECTIVE}"; {_WORK}'
        command = [*MARVIN_WATCH, "run", "--"] * under_run + ["sh", "-c", script]
        holder = Daemon(command, machine.root, machine.env, machine.root / "orchestrator.log")
        self.callback(holder.kill)
        for other in self.machines:
            wait_for((other.channel / f"marvin/brief.{machine.agent}.json").exists, "the first brief")
        return holder

    def steer(self, machine, command):
        """Run `pause`, `unpause` or `ack` there. Returns its record, once every watcher has decided with it."""
        machine.run(command)
        self.synced(machine, path := f"marvin/watch/control.{machine.agent}.json")
        for other in self.machines:
            other.let_watch_for(0.2)
        return machine.record(path)

    def synced(self, machine, path):
        wait_for(lambda: all(other.has(machine, path) for other in self.machines), f"{path} to sync")

    def agree(self, holder, state="alive", among=None):
        """Wait until this is every watcher's verdict."""
        verdict = {"holder": holder.agent, "state": state}.items()
        watchers = [machine.watcher for machine in among or self.machines]
        wait_for(lambda: all(verdict <= each.events("state")[-1].items() for each in watchers), verdict)

    def dealt_with(self, kind, among=None):
        """Wait until each watcher has sent or skipped such an alert, so that no other copy can still come."""
        for watcher in (machine.watcher for machine in among or self.machines):
            wait_for(
                lambda w=watcher: w.events("sent", kind=kind) or w.events("skipped", kind=kind), f"the {kind} alert"
            )

    def titles(self):
        return [alert["title"].removeprefix("shop: ") for alert in self.phone.alerts]

    def started_on(self):
        return [machine.agent for machine in self.machines for _ in machine.handoffs()]

    def story(self):
        """Every watcher's log, in one order."""
        told = [(machine.agent, line) for machine in self.machines if machine.watcher for line in machine.watcher.lines]
        entries = [(json.loads(line), name) for name, line in told if line.startswith("{")]
        lines = (f"{entry['at'][11:23]} {name:8}{entry['event']:10}{entry['text']}" for entry, name in entries)
        return "\n".join(sorted(lines))
