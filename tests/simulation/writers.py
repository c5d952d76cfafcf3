"""Those who write in the world: a user of our real commands, and plain `ferry`."""

import os
from contextlib import contextmanager
from unittest.mock import patch

from marvin_watch.api import Marvin
from marvin_watch.ferryman.fleet_records import Heartbeat, Interrupt, Message
from marvin_watch.memory import notes
from marvin_watch.memory.ending import Ending
from marvin_watch.memory.terms import SUPERVISED_VARIABLE, TOKEN_VARIABLE
from marvin_watch.memory.writer import writing
from tests.simulation.world import FORGED
from tests.support import ferry


class _Writer:
    def __init__(self, machine, agent, token=None):
        self.machine, self.agent, self.token = machine, agent, token

    def act(self, kind, task=""):
        """Write a record of the fleet. A `heartbeat` is the last one of a worker that stopped."""
        now = self.machine.clock
        with self._with_ferry() as member:
            match kind:
                case "order":
                    member.order(task, assigned_to="worker", requires_review=True)
                case "heartbeat":
                    member.write(Heartbeat(task, self.agent, "run", 1, now))
                case "interrupt":
                    member.write(Interrupt(task, "kill", "It is stale.", self.agent, now))
                case "message":
                    id = f"m{next(self.machine.world.serial)}"
                    member.write(Message("ferryman/v1", id, "demo", self.agent, "all", now, now, "", {}, False, id))
                case _:
                    getattr(member, kind)(task)

    @contextmanager
    def _with_ferry(self):
        member = _Member(self.machine.project.channel, self.agent, self.machine.world.seed_of(self.agent))
        with self.machine.acting(self):
            yield member


class Cli(_Writer):
    @classmethod
    def of_watcher(cls, machine):
        return cls(machine, machine.name, "the watcher's")

    def brief(self, **sections):
        with self.commands() as marvin:
            marvin.brief(**sections or {"objective": ""})

    def beat(self, busy_for=0):
        with self._writing() as writer:
            writer.beat(busy_for)

    def take(self, note="", force=False):
        with self._writing() as writer:
            writer.take(note, force=force)

    def release(self, ending=Ending()):  # noqa: B008
        with self._writing() as writer:
            writer.release(ending)

    def finish(self, summary=""):
        with self.commands() as marvin:
            marvin.done(summary)

    @contextmanager
    def commands(self):
        machine, project = self.machine, self.machine.project
        if not (key := project.home.keys / f"{self.agent}.key").exists():
            key.touch(0o600)
            key.write_text(machine.world.seed_of(self.agent))
        variables = {TOKEN_VARIABLE: self.token, SUPERVISED_VARIABLE: "1"} if self.token else {}
        try:
            with patch.dict(os.environ, variables), machine.acting(self):
                yield Marvin(lambda: project, project.home, self.agent)
        finally:
            machine.poke()

    @contextmanager
    def _writing(self):
        with self.commands(), writing(self.machine.project, self.agent, self.token) as writer:
            yield writer


class Ferry(_Writer):
    """It is never refused, and never moves `taken_at`."""

    def take(self, note="", force=True):
        with self._with_ferry() as member:
            member.take(note)

    def beat(self, busy_for=0):
        self.take(notes.spell(notes.Note(excuse=busy_for)))

    def brief(self, **sections):
        with self._with_ferry() as member:
            member.brief(**sections)

    def release(self, note="released"):
        holding = self.machine.files.get(("holding", self.agent))
        if holding and holding.record:
            with self._with_ferry() as member:
                member.release(note if isinstance(note, str) else notes.spell(note))


class _Member(ferry.Ferry):
    def _own(self, kind, prefix):
        # The real `ferry` would sign a forgery anew, and no reader could tell. This one starts afresh.
        record = super()._own(kind, prefix)
        return record if record and record.signature != FORGED else None
