"""True time, the machines with their real project folders, and the sync that carries records between them."""

import heapq
import os
import time
from collections import defaultdict
from contextlib import ExitStack, contextmanager
from functools import cache
from hashlib import sha256
from itertools import count
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import NamedTuple
from unittest.mock import patch

from marvin_watch.arbiter import store
from marvin_watch.base.errors import MarvinError
from marvin_watch.base.times import HOUR, SECOND
from marvin_watch.ferryman import codec, folder, signatures, timestamps
from marvin_watch.ferryman.marvin_records import Brief, Holding
from marvin_watch.ferryman.roster import Member
from marvin_watch.ferryman.signatures import Signer
from marvin_watch.memory import notes
from marvin_watch.project import trust
from marvin_watch.project.config import remember
from marvin_watch.project.in_force import config_in_force
from marvin_watch.state import database
from marvin_watch.state.records import Beacon
from marvin_watch.system import native, process
from marvin_watch.watcher.timing import Reading
from tests.support.site import Site

EPOCH = timestamps.parse("2026-03-02T08:00:00Z")
FORGED = "00" * 64  # As a record's signature.
POISON = "POISON"  # In all text that must never reach a prompt.
_IN_MEMORY = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
_RECORDS = {"brief": Brief, "holding": Holding}


class File(NamedTuple):
    version: int
    content: bytes | None  # None once deleted.
    record: Brief | Holding | None = None
    author: object = None  # The orchestrator that really wrote it.


class World(ExitStack):
    """Inside `with`, the product's clocks are those of the machine that acts, and it finds no other program."""

    def __init__(self, witness, delay=lambda: SECOND):
        """`witness` is told what really happens. `delay` gives each record's time on its way."""
        super().__init__()
        self.witness, self.delay = witness, delay
        self.now = EPOCH
        self.machines, self.seeds = {}, {}
        self.untrusted = set()
        self.processes = {}  # Of the human's sessions, by id.
        self.hears_every_beacon = True  # At once. It takes a tick of every watcher.
        self.arbiter = self.acting = None
        self.serial = count(1)
        self._queue = []

    def __enter__(self):
        self.folder = Path(self.enter_context(TemporaryDirectory(dir=_IN_MEMORY))).resolve()
        variables = {"HOME": str(self.folder), "PATH": str(self.folder / "bin"), "TZ": "UTC"}
        self.callback(time.tzset)
        self.enter_context(patch.dict(os.environ, variables, clear=True))
        time.tzset()
        self._real_replace, self._real_save = os.replace, database.save
        for owner, name, stand_in in (
            (time, "time_ns", self.read_clock),
            (native, "elapsed", self.read_uptime),
            (native, "landed_at", lambda status: status.st_mtime_ns),  # No other time of a file can be set.
            (os, "replace", self._replace),
            (os, "fsync", lambda _: None),
            (os, "urandom", Random(0).randbytes),
            (os, "getppid", lambda: 0),  # Whatever runs the tests is no agent of this world's.
            (process, "look_up", self.processes.get),
            (database, "save", self._save),
            (store, "open_store", lambda *_: self.arbiter),
            # Only for speed: each tick reads the same records again, and these functions are pure.
            (signatures, "crypto_sign_open", cache(signatures.crypto_sign_open)),
            (codec, "decode", cache(codec.decode)),
        ):
            self.enter_context(patch.object(owner, name, stand_in))
        return self

    def read_clock(self):
        return self.acting.clock if self.acting else self.now

    def read_uptime(self):
        return self.acting.uptime

    def _replace(self, new, old):
        if self.acting:
            self.acting.before_write()
            os.utime(new, ns=(self.acting.clock,) * 2)
            self.acting.written.append(str(old))
        self._real_replace(new, old)

    def _save(self, file, *state):
        self.acting.before_write()
        if self.acting.disk_full:
            raise MarvinError("The disk is full.")
        self._real_save(file, *state)

    def after(self, delay, step, *args):
        heapq.heappush(self._queue, (self.now + delay, next(self.serial), step, args))

    def first_at(self, time, step, *args):
        """Before all else at that instant."""
        heapq.heappush(self._queue, (time, -next(self.serial), step, args))

    def run_until(self, end):
        while self._queue and self._queue[0][0] <= end:
            self.now, _, step, args = heapq.heappop(self._queue)
            step(*args)
        self.now = end

    def rewire(self):
        """A link came or went: machines that reach each other catch up, each file in its own time."""
        for machine in self.machines.values():
            machine.poke()  # Its beacon may have a listener again.
            for other in machine.neighbours():
                for path, file in machine.files.items():
                    if other.lacks(path, file):
                        self.after(self.delay(), other.receive, machine, path, file)
        if self.arbiter:
            self.arbiter.changed()

    def add_machines(self, names):
        for name in names:
            self.machines[name] = Machine(self, name)
        for name, machine in self.machines.items():
            self._introduce(name, (machine.project.home.keys / f"{name}.key").read_text())

    def seed_of(self, name):
        """Every machine knows a name from its first use."""
        if name not in self.seeds:
            self._introduce(name, sha256(name.encode()).hexdigest())
        return self.seeds[name]

    def _introduce(self, name, seed):
        self.seeds[name] = seed
        member = Member(name, "worker", public_key=Signer(name, bytes.fromhex(seed)).public_key)
        for machine in self.machines.values():
            if machine.name != name:
                folder.write(machine.project.channel, member)
                if name not in self.untrusted:
                    trust.trust(machine.project, name)

    def distrust(self, name):
        self.untrusted.add(name)
        for machine in self.machines.values():
            pins = trust.read_membership(machine.project).pins
            trust._save(machine.project, pins | {name: pins[name]._replace(trusted=False)})
            machine.poke()


class Machine:
    """A file's `path` is ("brief", agent), ("holding", agent), or the top folder in the channel and the rest."""

    def __init__(self, world, name):
        self.world, self.name = world, name
        with patch.dict(os.environ, HOME=str(world.folder / name)):  # Each has its own state folder, and so its budget.
            self.site = Site(world.folder / name / "shop", name)
        self.project, self.settings = self.site.project, None
        self.skew = self._sleeps = 0
        self.booted = EPOCH - HOUR * (1 + len(world.machines))
        self.asleep = self.cut_off = self.off_arbiter = self.disk_full = False
        self.files, self.written = {}, []
        self.tasks = defaultdict(set)  # The kinds of record that each has here.
        self.watcher, self.before_write = None, _nothing
        self._frozen = []

    def configure(self, successors=(), **tables):
        if self.world.arbiter:
            tables["lease"] = {"arbiter": f"git+{self.world.folder.as_uri()}/arbiter"}
        self.site.configure(successors, **tables)
        self.project, self.settings, layers = config_in_force(self.site.root)
        assert not self.project.config_fault, self.project.config_fault
        remember(self.project.home, layers)

    @property
    def clock(self):
        return self.world.now + self.skew

    @property
    def uptime(self):
        return self.world.now - self.booted

    def read(self):
        """As the watcher's `Clock`."""
        return Reading(self.clock, self.skew, self._sleeps)

    @contextmanager
    def acting(self, author=None, before_write=None):
        """For a call into the product. What it writes to the channel is then on its way."""
        assert not self.world.acting
        self.world.acting, self.before_write = self, before_write or _nothing
        try:
            yield
        finally:
            self.world.acting = None
            written, self.written = dict.fromkeys(self.written), []
            channel = f"{self.project.channel}/"
            for file in written:
                if file.startswith(channel):
                    self._send(_path_of(file.removeprefix(channel)), Path(file).read_bytes(), author)
            if self.watcher:
                self.watcher.keepers.hold_to_permit()

    def poke(self, file=None):
        if self.watcher:
            self.watcher.poke(file)

    def after(self, delay, step, *args):
        """A step of a process on this machine. It waits while the machine sleeps."""
        self.world.after(delay, self.run, step, *args)

    def run(self, step, *args):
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

    def plant(self, path, record):
        """Someone puts a record in the channel, or with None deletes one."""
        content = record and codec.encode(record)
        self._put(path, content)
        self._send(path, content, None)

    def receive(self, sender, path, file):
        if self.reaches(sender) and self.lacks(path, file):
            self._put(path, file.content)
            self._landed(path, file)

    def _send(self, path, content, author):
        record = codec.decode(_RECORDS[path[0]], content) if content and path[0] in _RECORDS else None
        file = File(next(self.world.serial), content, record, author)
        if author and isinstance(record, Holding) and notes.read(record.note).starting:
            self.world.witness.taking(self)
        self._landed(path, file)
        for other in self.neighbours():
            self.world.after(self.world.delay(), other.receive, self, path, file)

    def _put(self, path, content):
        file = self._file(path)
        file.unlink(missing_ok=True)
        if content:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content)
            os.utime(file, ns=(self.clock,) * 2)

    def _landed(self, path, file):
        before, self.files[path] = self.files.get(path), file
        if path[0] == "tasks":
            task, name = path[1].split("/")
            self.tasks[task].add(name.partition(".")[0])
        self.world.witness.landed(self, path, file)
        if self.world.hears_every_beacon or not self._only_renews(path, before, file):
            self.poke(str(self._file(path)))

    def _only_renews(self, path, before, file):
        """Whether it is a beacon that comes on time and says nothing new. The watcher's next tick will see it."""
        if not (before and path[0] == "watch" and path[1].startswith("watcher.")):
            return False
        old, new = (codec.decode(Beacon, each.content) for each in (before, file))
        return old._replace(at=new.at, signature=new.signature) == new and 0 < new.at - old.at <= old.every_ns + SECOND

    def _file(self, path):
        kind, name = path
        if kind in _RECORDS:
            return self.project.channel / f"marvin/{kind}.{name}.json"
        return self.project.channel / ("marvin/watch" if kind == "watch" else kind) / name

    def sleep(self):
        self.asleep = True
        self._relink()

    def wake(self):
        self.asleep = False
        self._sleeps += 1
        if self.watcher:
            self.watcher.wake()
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
        self.poke()

    def _relink(self):
        self.world.witness.relinked(self)
        self.world.rewire()


def _path_of(relative):
    top, _, rest = relative.removeprefix("marvin/").partition("/")
    return (top, rest) if rest else tuple(top.removesuffix(".json").split(".", 1))


def _nothing():
    pass
