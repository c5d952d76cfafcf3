"""The two ways to write the memory: our command line, as `memory/writer.py` does it, and plain `ferry`."""

from marvin_watch.base.errors import Refused
from marvin_watch.channel.records.marvin import Brief, Holding
from marvin_watch.memory import notes
from marvin_watch.memory.arrivals import Arrivals
from marvin_watch.memory.claiming import Request, given_to_run, start_after
from marvin_watch.memory.ending import Ending, How
from marvin_watch.memory.lease import current_lease, next_stamp, term_name
from marvin_watch.memory.lineage import first_page, leading_page, page_of_term
from marvin_watch.memory.situation import assess
from marvin_watch.memory.terms import LocalTerm
from tests.simulation.disk import FORGED, Act


class _Writer:
    def __init__(self, machine, agent, rules, token=None, successor=False):
        self.machine, self.agent, self.rules, self.token, self.successor = machine, agent, rules, token, successor

    def act(self, kind, task=""):
        path = (kind, task or next(self.machine.world.serial))
        self.machine.write(path, Act(kind, self.agent, self.machine.clock, task), self)

    def _write(self, record):
        self.machine.write((type(record).__name__.lower(), self.agent), record, self)


class Cli(_Writer):
    def take(self, note="", force=False):
        self._look()
        if not force and self._someone_else_is_live():
            raise Refused
        self._hold(note, "take", force)

    def take_for_run(self, note):
        self._look()
        machine, stamp = self.machine, self._stamp(new_term=True)
        if machine.world.arbiter:
            machine.keep(given_to_run(machine.known, self.agent, stamp, self.token, machine.uptime))
            stamp = machine.known.permit.token == self.token and start_after(machine.known.claim, stamp)
        if stamp:
            self._write_term(note, stamp, new_term=True, confirms=False)

    def beat_for(self, note):
        self._look()
        if self.holds and not self.machine.known.is_anothers:
            self._write_term(notes.spell(note), self._stamp(), new_term=False)

    def beat(self, note=""):
        self._look()
        if self._token_is_old() or self._someone_else_is_live():
            raise Refused
        self._hold(note)

    def brief(self, **changes):
        self._look()
        own = self.memory.verified(self.agent)
        if self._token_is_old():
            raise Refused
        if self._someone_else_is_live():
            if self.lease.agent != self.agent:
                self._write_page((own.sections() if own else {}) | changes, self._stamp())
            raise Refused
        continues = self.holds and page_of_term(self.memory, self.lease)
        sections = own.sections() if continues else first_page(self.memory, self._leading())
        self._write_page(sections | changes, self._hold(""))

    def release(self, note="released"):
        self._look()
        if not self.owns_term:
            if self._someone_else_is_live():
                raise Refused
            if not self.lease or self.lease.agent != self.agent or self.lease.released or self.token:
                return
        dated = self._stamp() - notes.BACKDATE
        self._write(Holding(self.agent, self.lease.start, dated + (dated == self.lease.start), note))
        if self.local.term:
            self.machine.local = self.local._replace(released=True)

    def finish(self, summary=""):
        self.brief(next="") if self.machine.disk.memory(self.machine.clock).pages else self.beat()
        self.release(notes.spell(Ending(How.DONE, summary)))

    def _look(self):
        self.now = self.machine.clock
        self.memory = self.machine.disk.memory(self.now)
        self.lease = current_lease(self.memory, self.rules, self.now)
        self.local = self.machine.local.of(self.lease)
        self.owns_term = bool(self.lease) and self.lease.agent == self.agent and self.local.token == self.token
        self.holds = self.owns_term and not self.lease.released

    def _leading(self):
        return leading_page(self.memory, self.lease, self.now, self.local.began_from)

    def _stamp(self, new_term=False):
        return next_stamp(self.memory, self.agent, self.now, new_term=new_term)

    def _token_is_old(self):
        return self.token and (self.token != self.local.token or self.lease.released)

    def _someone_else_is_live(self):
        if not self.lease or self.lease.released or self.holds:
            return False
        watcher = self.machine.watcher
        arrivals = as_loaded(watcher.arrivals, self.now) if watcher else Arrivals()
        sightings = self.machine.disk.sightings[-30:]
        return assess(self.memory, self.local, sightings, arrivals, self.rules, self.now).holder.is_live(self.now)

    def _hold(self, note, command="", force=False):
        machine, stamp, new_term = self.machine, self._stamp(new_term=not self.holds), not self.holds
        store, permit = machine.world.arbiter, machine.known.permit
        if store and (new_term or self.now >= permit.ends_as_of(self.lease.term, machine.uptime, self.now)):
            request = Request(self.agent, self.lease, self.holds, stamp, command, force, self.successor)
            claim = store.win(machine, request, self.rules, self.token)
            if new_term or claim.term != self.lease.term:
                stamp, new_term = claim.written, True
        return self._write_term(note, stamp, new_term)

    def _write_term(self, note, stamp, new_term, confirms=True):
        if new_term:
            leading = self._leading()
            self.machine.local = LocalTerm(
                term_name(self.agent, stamp), leading and leading.agent, self.token, confirms
            )
        elif self.token:
            self.machine.local = self.local._replace(confirmed=True)
        self._write(Holding(self.agent, stamp if new_term else self.lease.start, stamp, note))
        return stamp

    def _write_page(self, sections, stamp):
        self._write(Brief(self.agent, updated_at=stamp, **{"objective": ""} | sections))


class Ferry(_Writer):
    """It is never refused, and never moves `taken_at`."""

    def take(self, note="", force=True, back=0):
        before, at = self._own("holding"), self.machine.clock - back
        self._write(Holding(self.agent, before.taken_at if before else at, at, note))

    beat = take

    def brief(self, **changes):
        self._write((self._own("brief") or Brief(self.agent, ""))._replace(updated_at=self.machine.clock, **changes))
        self.take()

    def release(self, note="released"):
        if self._own("holding"):
            self.take(note, back=notes.BACKDATE)

    def _own(self, kind):
        # The real `ferry` would sign a forgery anew, and no reader could tell. This one starts afresh.
        record, _ = self.machine.disk.present.get((self.agent, kind), (None, 0))
        return record if record and record.signature != FORGED else None


def as_loaded(arrivals, now):
    """What `load_arrivals` makes of saved ones."""
    marks = arrivals.marks.items()
    return Arrivals({key: mark._replace(at=min(mark.at, now), first=min(mark.first, now)) for key, mark in marks})
