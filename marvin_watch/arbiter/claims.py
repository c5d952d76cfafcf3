"""The record at the arbiter, and what a machine may conclude from it. Pure.

No two clocks are compared. A claim says for how long it is good. Its writer counts that from before it was sent, and a
reader from when it first saw it, so the writer's time is always the first to run out.
"""

import os
from collections.abc import Callable
from contextlib import suppress
from enum import StrEnum
from typing import Any, NamedTuple

from marvin_watch.arbiter.permit import Permit
from marvin_watch.base.errors import MarvinError
from marvin_watch.base.times import SECOND
from marvin_watch.ferryman.codec import compact
from marvin_watch.ferryman.timestamps import Instant
from marvin_watch.project import home
from marvin_watch.project.config import LeaseRules
from marvin_watch.project.home import Home
from marvin_watch.system.files import locked

VERSION = 1
EMPTY = "empty"  # Stands for the version of a store that holds nothing.
STOPPING = 8 * SECOND  # From the end of a permit until a keeper has killed all of its run.
_SHORTEST_BID = 15 * SECOND


class Standing(StrEnum):
    HELD = "held"
    RELEASED = "released"
    FINISHED = "finished"


class Claim(NamedTuple):
    version: int = VERSION
    name: str = ""  # The lease's, so that it cannot be copied to another.
    number: int = 0  # The term's.
    serial: int = 0  # Counts the swaps.
    machine: str = ""  # A random id.
    agent: str = ""
    term: str = ""  # As the folder names it. Empty in a watcher's bid, which comes before the lease.
    successor: bool = False  # A keeper ends its process with its permit.
    standing: str = Standing.RELEASED
    written: int = 0  # The latest date that the writer knew on a holding.
    at: Instant = 0
    uptime: int = 0  # Means something to the writer alone.
    heard_ago_ns: int = 0
    good_for_ns: int = 0
    earlier_for_ns: int = 0  # For how long the successor of a term that was taken by force may still be at work.
    signed_by: str | None = None
    signature: str | None = None

    def signed_text(self) -> str:
        return compact(["marvin-watch-claim", *self[:-2]])

    @property
    def order(self) -> tuple[int, int]:
        return self.number, self.serial

    @property
    def held(self) -> bool:
        return self.standing == Standing.HELD


class Reading(NamedTuple):
    version: str
    claim: Claim | None  # None unless a trusted name signed it.
    asked: int
    answered: int
    stranger: str = ""  # Who signed it, if this machine's roster has no such name: then the two share no folder.


class Plea(NamedTuple):
    """What a machine that has lost the arbiter asks of the other watchers, through the folder."""

    machine: str
    number: int
    until: int  # By its own uptime.
    good_for: int


class Promise(NamedTuple):
    """To launch nothing before `until`."""

    plea: Plea
    until: int


class Known(NamedTuple):
    """What this machine knows of the arbiter. Times are its uptime."""

    machine: str = ""
    claim: Claim = Claim()  # The latest that counted; number 0 if there has been none.
    seen: int = 0
    term_seen: int = 0  # When its number was first seen.
    permit: Permit = Permit()
    doubted: str = ""  # The version that stands in that claim's place, and is not its sequel.
    doubt_until: int = 0
    learned: int = 0
    failed: int = 0  # When a command last got no answer.
    plea: Plea | None = None
    promises: tuple[Promise, ...] = ()

    @property
    def is_ours(self) -> bool:
        return self.claim.machine == self.machine

    @property
    def is_anothers(self) -> bool:
        return bool(self.claim.number) and not self.is_ours

    def is_in_doubt(self, uptime: int) -> bool:
        return bool(self.doubted) and uptime < self.doubt_until

    def follows(self, reading: Reading) -> bool:
        """A swap may rest on this reading."""
        if self.doubted:
            return reading.version == self.doubted
        return reading.claim == self.claim if self.claim.number else reading.version == EMPTY

    @property
    def held_until(self) -> int:
        """Before this, another machine's holder may be at work."""
        claim = self.claim
        if not (claim.held and self.is_anothers):
            return 0
        return self.seen + claim.good_for_ns + (STOPPING if claim.successor else 0)

    @property
    def successors_until(self) -> int:
        """Before this, a successor may be at work on another machine."""
        holder = self.held_until if self.claim.successor else 0
        earlier = self.seen + self.claim.earlier_for_ns if self.claim.earlier_for_ns else 0
        promised = (promise.until for promise in self.promises)
        return max(holder, earlier, self.doubt_until, *promised)


class Pace(NamedTuple):
    look: int  # Between a watcher's readings.
    renew: int  # Between the swaps of a term, unless its permit is about to end.
    slack: int  # How long a permit outlasts the lease: time for a last-minute beat to be answered.
    bid: int  # How long a term is good that a watcher has won and not used.
    longest: int  # Of any claim.


def pace_of(rules: LeaseRules) -> Pace:
    window = rules.quiet_after
    look = max(window // 30, min(window // 10, SECOND))
    slack = min(2 * rules.sync_delay, window // 2) + look
    return Pace(look, window // 10, slack, max(slack, _SHORTEST_BID), max(window + slack, _SHORTEST_BID))


def learn(known: Known, reading: Reading, pace: Pace) -> Known:
    """Safe to repeat, and to call with a reading that has been overtaken."""
    claim = reading.claim
    if claim and claim.order > known.claim.order:
        return _accept(known, claim, reading.answered)
    if reading.asked < known.learned or known.follows(reading):
        return known
    if claim == known.claim:
        return known._replace(doubted="", learned=reading.answered)
    # Whatever was lost may have given someone a whole permit, unless ours stands.
    until = 0 if known.permit.stands(reading.answered) else reading.answered + pace.longest + STOPPING
    return known._replace(doubted=reading.version, doubt_until=max(known.doubt_until, until), learned=reading.answered)


def _accept(known: Known, claim: Claim, uptime: int) -> Known:
    same_term = (claim.machine, claim.number) == (known.claim.machine, known.claim.number)
    permit = Permit()
    if claim.held and claim.machine == known.machine and claim.uptime <= uptime:
        permit = known.permit if same_term else permit
        permit = extended(permit._replace(term=claim.term or permit.term), claim.uptime, claim.at, claim.good_for_ns)
    promises = tuple(
        promise
        for promise in known.promises
        if promise.plea.machine != claim.machine or (claim.held and promise.plea.number >= claim.number)
    )
    return known._replace(
        claim=claim,
        seen=uptime,
        term_seen=known.term_seen if same_term else uptime,
        permit=permit,
        doubted="",
        learned=uptime,
        failed=0,
        plea=None,
        promises=promises,
    )


def extended(permit: Permit, uptime: int, now: int, length: int) -> Permit:
    until = max(permit.until, uptime + length)
    return permit._replace(since=uptime, until=until, ends=now + until - uptime)


def after_restart(known: Known, uptime: int, pace: Pace) -> Known:
    """If the uptime has begun afresh, so does every wait. A restart that does not show only makes them longer."""
    latest = uptime + pace.longest + STOPPING
    if max(known.learned, known.permit.since, known.failed) <= uptime and known.doubt_until <= latest:
        return known
    return known._replace(
        seen=uptime,
        term_seen=uptime,
        permit=Permit(),
        doubt_until=latest if known.doubt_until and known.doubted else 0,
        learned=0,
        failed=0,
        plea=None,
        promises=(),  # A plea that still stands is in the folder, and is promised anew.
    )


def sequel(known: Known, uptime: int, now: int, good_for: int = 0, heard_ago: int = 0) -> Claim:
    """The next claim of our own term. It never takes back time that an earlier one gave."""
    claim = known.claim
    left = max(known.seen + claim.earlier_for_ns - uptime, 0) if claim.earlier_for_ns else 0
    return claim._replace(
        serial=claim.serial + 1,
        at=now,
        uptime=uptime,
        heard_ago_ns=max(heard_ago, 0),
        good_for_ns=max(good_for, known.permit.until - uptime, 0),
        earlier_for_ns=left,
        signed_by=None,
        signature=None,
    )


def opening(known: Known, uptime: int, now: int, good_for: int, agent: str, written: int) -> Claim:
    """The first claim of the next term."""
    return Claim(
        number=known.claim.number + 1,
        serial=known.claim.serial + 1,
        machine=known.machine,
        agent=agent,
        standing=Standing.HELD,
        written=max(written, known.claim.written),
        at=now,
        uptime=uptime,
        good_for_ns=good_for,
        earlier_for_ns=max(known.successors_until - uptime, 0),
    )


# What this machine knows of the arbiter, on disk. The watcher and the commands share it.


def load_known(where: Home) -> Known:
    """With the file lost or damaged this is a new machine, which waits for its own last term as for another's."""
    with suppress(MarvinError):
        return home.load(where.arbiter, _known_from, remedy="") or Known()
    return Known()


def update_known(where: Home, change: Callable[[Known], Known]) -> Known:
    """The lock is its own, because the home's may be held by a command that waits for the network."""
    where.create()
    with locked(where.arbiter_lock):
        before = load_known(where)
        known = change(before if before.machine else Known(os.urandom(8).hex()))
        if known != before:
            home.save(where.arbiter, known._asdict())
            if where.owner and where.owner.left_runs:  # An older release's keeper reads its permit there.
                home.save(where.former(where.arbiter), known._asdict())
        return known


def _known_from(document: dict[str, Any]) -> Known:
    known = Known(**document)._replace(
        claim=Claim(*document["claim"]),
        permit=Permit(*document["permit"]),
        plea=document["plea"] and Plea(*document["plea"]),
        promises=tuple(Promise(Plea(*plea), int(until)) for plea, until in document["promises"]),
    )
    for found, empty in ((known[:-2], Known()), (known.claim[:-2], Claim(standing="")), (known.permit, Permit())):
        if any(type(value) is not type(default) for value, default in zip(found, empty, strict=False)):
            raise TypeError
    return known
