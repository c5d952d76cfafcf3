"""Two machines on hosts of their own, with one wire for the folder, one for the arbiter and one for the phone."""

from contextlib import closing, suppress
from itertools import groupby

from tests.real.fleet import OBJECTIVE, WATCH, Fleet
from tests.real.network import WIRES
from tests.support.servers import Receiver
from tests.support.site import wait_for


class Split(Fleet):
    def __init__(self, folder, watch, network, arbiter):
        phone = network.enter_context(closing(Receiver(network.hub.listen("phone"))))
        super().__init__(folder, watch, phone, [network.host(*WIRES), network.host(*WIRES)])
        self.arbiter, self._work = arbiter, folder / "work"
        self._work.touch()

    def set_up(self, **successors):
        """`bravo=True` gives that machine a successor."""
        self.connect()
        self.join()
        for machine in self.machines:
            machine.configure(
                [{"name": "works", "command": self._worker("successor")}] * successors.get(machine.agent, 0),
                watch=WATCH,
                alerts={"urls": [self.phone.url]},
                lease={"arbiter": self.arbiter.address},
            )

    def _worker(self, role):
        """It heeds neither a refusal nor SIGTERM. All write to one file, so its lines are in the order of events."""
        briefs = f'while :; do marvin-watch brief --objective "{OBJECTIVE}" --next "Go on" 2>> told; sleep 1.5; done'
        works = f'while :; do echo "{role} on $MARVIN_WATCH_AGENT $$" >> {self._work}; sleep 0.2; done'
        return ["sh", "-c", f"trap '' TERM; {briefs} & {works}"]

    def start_watchers(self, *machines):
        for machine in machines or self.machines:
            self.start_watcher(machine)
        running = [machine for machine in self.machines if machine.watcher]
        for machine in running:
            machine.watcher.wait("state")
            wait_for(lambda machine=machine: len(running) == 1 or all(map(machine.hears, running)), "beacons")

    def start_holder(self):
        """The human's own orchestrator, on alpha. Both watchers know its term when this returns."""
        self.start_watchers()
        command = ["marvin-watch", "run", "--", *self._worker("holder")]
        holder = self.alpha.host.start(command, self.alpha.root, self.alpha.env, self.alpha.root / "holder.log")
        self._settle_on_term(1)
        return holder

    def start_successor(self, after_first_term=lambda: None):
        """The same, but what works on alpha is a successor that its watcher started."""
        self.alpha.run("brief", "--objective", OBJECTIVE, "--next", "Go on")
        self.alpha.run("release")
        after_first_term()
        self.start_watchers(self.alpha)
        self.alpha.watcher.wait("confirmed")
        self.start_watchers(self.bravo)
        self._settle_on_term(2)

    def _settle_on_term(self, number):
        wait_for((self.bravo.channel / "marvin/brief.alpha.json").exists, "the first brief")
        self.agree(self.alpha)
        wait_for(lambda: (term_number(self.bravo) or 0) >= number, f"term {number}")

    def turns(self):
        """Who worked, in order. Two at once would show as turn after turn."""
        return [worker.rpartition(" ")[0] for worker, _ in groupby(self._work.read_text().splitlines())]

    def let_work(self, lines=10):
        """Returns who worked, once that many more lines are written."""
        enough = self._work.read_text().count("\n") + lines
        wait_for(lambda: self._work.read_text().count("\n") >= enough, "more work")
        return self.turns()

    def refusals(self, machine):
        with suppress(FileNotFoundError):
            return [line for line in machine.told().splitlines() if line.startswith("refused")]
        return []


def term_number(machine):
    return machine.json("status")["term_number"]
