"""A member of a channel that writes as plain `ferry` does, weaknesses included."""

import time

from nacl.signing import SigningKey

from marvin_watch.base.times import MINUTE
from marvin_watch.ferryman import fleet_records, folder
from marvin_watch.ferryman.marvin_records import Brief, Holding
from marvin_watch.ferryman.roster import Member
from marvin_watch.ferryman.signatures import Signer


class Ferry:
    def __init__(self, channel, name, seed=None, project="demo"):
        """Without a seed it is a new member, and puts itself on the roster."""
        self.channel, self.name, self.project = channel, name, project
        self.signer = Signer(name, SigningKey(bytes.fromhex(seed)) if seed else SigningKey.generate())
        if not seed:
            folder.write(channel, Member(name, "worker", public_key=self.signer.public_key))

    @classmethod
    def of(cls, site, name=None):
        name = name or site.agent
        return cls(site.channel, name, (site.project.home.keys / f"{name}.key").read_text())

    def write(self, record):
        return folder.write(self.channel, self.signer.sign(record) if hasattr(record, "signature") else record)

    def take(self, note="", at=None):
        """Always forced. `taken_at` never moves."""
        at, before = at or time.time_ns(), self._own(Holding, "holding")
        return self.write(Holding(self.name, before.taken_at if before else at, at, note))

    def release(self, note="released", at=None):
        return self.take(note, (at or time.time_ns()) - 30 * MINUTE)

    def brief(self, at=None, **sections):
        at = at or time.time_ns()
        file = self.write((self._own(Brief, "brief") or Brief(self.name, ""))._replace(updated_at=at, **sections))
        self.take(at=at)
        return file

    def order(self, task, text="Do the work", at=None, **fields):
        fields = {"created_at": at or time.time_ns(), "payload": {"task": text}, **fields}
        return self.write(fleet_records.Order(task, self.project, self.name, **fields))

    def claim(self, task, at=None):
        return self.write(fleet_records.Claim(task, self.name, at or time.time_ns()))

    def result(self, task, revision=1, at=None):
        return self.write(fleet_records.Result(task, self.name, revision, at or time.time_ns(), {"output": "Done."}))

    def review(self, task, accepted=True, revision=1, at=None):
        return self.write(fleet_records.Review(task, revision, self.name, at or time.time_ns(), accepted))

    def _own(self, kind, prefix):
        file = self.channel / "marvin" / f"{prefix}.{self.name}.json"
        return folder.read(kind, file) if file.exists() else None
