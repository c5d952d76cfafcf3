"""One machine's copy of the channel, read as `memory/pages.py` and `channel/fleet.py` read the real one."""

from typing import NamedTuple

from marvin_watch.channel.fleet import Workload
from marvin_watch.channel.folder import Loaded, Problem
from marvin_watch.channel.signatures import Signature
from marvin_watch.channel.tasks import STALE_AFTER
from marvin_watch.memory import notes
from marvin_watch.memory.pages import Memory, Page, _against, _Found
from marvin_watch.memory.situation import Sighting

FORGED = "forged"  # As a record's signature: it does not verify.
POISON = "POISON"  # In all text that must never reach a prompt.


class Act(NamedTuple):
    """A record of the fleet. A `heartbeat` is the last one of a worker that stopped."""

    kind: str
    actor: str
    at: int
    task: str = ""


class Disk:
    def __init__(self, untrusted):
        self.untrusted = untrusted
        self.present, self.last_good = {}, {}  # Record and time of landing, by agent and kind.
        self.tasks, self.unfinished = {}, {}  # Each task's sightings, by kind.
        self.sightings = []
        self._memory, self._hangs_on_the_time = None, False

    def put(self, path, record, now):
        if path[0] in ("brief", "holding"):
            self._memory = None
            self.present[path[1], path[0]] = (record, now)
            if record is None:
                del self.present[path[1], path[0]]
        elif isinstance(record, Act):
            self._put_act(Sighting(record.at, record.kind, record.actor, now, record.task))

    def forget(self):
        self._memory = None

    def _put_act(self, sighting):
        if not sighting.about:
            self.sightings.append(sighting)
            return
        task = self.tasks.setdefault(sighting.about, {})
        task[sighting.kind] = sighting
        # A change in a task's folder shows all of its records again.
        self.sightings += (seen for seen in task.values() if seen.kind != "heartbeat")
        self.unfinished[sighting.about] = task
        if "review" in task or "order" not in task:
            del self.unfinished[sighting.about]

    def workload(self):
        needs = [
            (task["result"].signed, f"{name} awaits review")
            if "result" in task
            else (task["heartbeat"].signed + STALE_AFTER, f"{name} has gone stale")
            for name, task in self.unfinished.items()
            if "result" in task or "heartbeat" in task
        ]
        return Workload(len(self.tasks), len(self.unfinished), min(needs, default=None))

    def memory(self, now):
        if self._memory is None or self._hangs_on_the_time:
            self._hangs_on_the_time = False
            self._memory = self._read(now)
        return self._memory

    def keep_last_good(self, memory, now):
        if memory.unkept:
            self.last_good |= {key: (record, now) for key, record in memory.unkept}
            self._memory = memory._replace(unkept=())

    def _read(self, now):
        pages, holdings, landed, problems, unkept = {}, {}, {}, [], []
        for key in sorted(self.present.keys() | {key for key in self.last_good if key[1] != "noted"}):
            agent, kind = key
            found, copy = self.present.get(key), self.last_good.get(key)
            brief = pages[agent].verified if agent in pages else None
            objection = "it is gone" if not found else "it does not verify" if found[0].signature == FORGED else None
            if copy and not objection and found[0] is not copy[0]:
                noted = self.last_good.get((agent, "noted"))
                kept = _Found(Loaded(copy[0], Signature.VALID, None), copy[1])
                objection = _against(found[0], kept, noted and noted[0], brief, now)
                self._hangs_on_the_time |= bool(objection)
            if objection and (kind == "brief" or (found and found[0].signature == FORGED)):
                problems.append(Problem.at(f"marvin/{kind}.{agent}.json", objection))
            record, landed[key] = copy if objection and copy else found
            if record.signature == FORGED:
                if kind == "brief":
                    pages[agent] = Page(agent, None, False, Signature.INVALID, objection, record.updated_at)
                continue
            if not copy or record is not copy[0]:
                unkept.append((key, record))
                if kind == "holding" and record.note and notes.released_at(record, brief, now) is None:
                    unkept.append(((agent, "noted"), record))
            if kind == "brief":
                pages[agent] = Page(agent, record, agent not in self.untrusted, claimed_date=record.updated_at)
            else:
                holdings[agent] = record
        untrusted, vanished = frozenset(self.untrusted & holdings.keys()), bool(self.last_good) and not self.present
        return Memory(pages, holdings, landed, untrusted, tuple(problems), vanished, tuple(unkept))
