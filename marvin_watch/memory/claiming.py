"""Winning a term at the arbiter, for a command that writes."""

import os
import time
from typing import NamedTuple

from marvin_watch.arbiter.claims import (
    STOPPING,
    Claim,
    Known,
    Reading,
    after_restart,
    learn,
    opening,
    pace_of,
    sequel,
    update_known,
)
from marvin_watch.arbiter.store import ArbiterError
from marvin_watch.base.errors import STOP, Refused
from marvin_watch.base.times import format_duration
from marvin_watch.ferryman.names import shown
from marvin_watch.ferryman.signatures import Signer
from marvin_watch.memory.lease import Lease, term_name
from marvin_watch.project.config import LeaseRules
from marvin_watch.project.locate import Project
from marvin_watch.system import native
from marvin_watch.system.files import is_locked, locked

_SECONDS = 8
_TRIES = 3  # A swap that another has won is decided again.


# What a command may claim at the arbiter, for a new term or for one whose permit has run out. Pure.


class Request(NamedTuple):
    agent: str
    lease: Lease | None
    holds: bool  # As far as the folder shows.
    stamp: int  # The earliest date for a new term.
    command: str = ""  # The one by which the caller asks for a new term outright, such as `take`.
    force: bool = False
    successor: bool = False  # A watcher started the caller.
    watched: bool = False  # A watcher runs here, and has timed the claims.

    @property
    def carries_on(self) -> bool:
        return self.holds and not self.command


def refuse_if_ended(known: Known, request: Request) -> None:
    """What needs no reading."""
    if request.carries_on and known.is_anothers:
        raise Refused(f"You were replaced: the arbiter shows that {shown(known.claim.agent)} took charge. {STOP}")
    if request.carries_on and request.successor and known.claim.number:
        raise Refused(f"This run's time in charge has run out at the arbiter, so another machine may take over. {STOP}")


def claim_for(known: Known, request: Request, rules: LeaseRules, uptime: int, now: int) -> Claim:
    """Raises Refused. A claim that names another term than the lease's begins that term, at its `written`."""
    refuse_if_ended(known, request)
    if request.successor or not request.force:
        _refuse_if_held(known, request, uptime, now)
    good_for, lease = pace_of(rules).longest, request.lease
    if lease and request.holds and not known.is_anothers:
        term, written = lease.term, max(request.stamp, known.claim.written)
        if known.claim.held and term in (known.claim.term, known.permit.term):
            return sequel(known, uptime, now, good_for)._replace(term=term, written=written)
    else:
        written = start_after(known.claim, request.stamp)
        term = term_name(request.agent, written)
    claim = opening(known, uptime, now, good_for, request.agent, written)
    # Our own successor's keeper stops it when it sees this claim.
    stopping = STOPPING if known.is_ours and known.claim.held and known.claim.successor else 0
    return claim._replace(term=term, successor=request.successor, earlier_for_ns=max(claim.earlier_for_ns, stopping))


def start_after(claim: Claim, stamp: int) -> int:
    """Whatever the clocks say, the folder must put the terms in the arbiter's order."""
    return max(stamp, claim.written + 1)


def given_to_run(known: Known, agent: str, stamp: int, token: str, uptime: int) -> Known:
    if known.permit.term or not known.permit.stands(uptime):
        return known
    term = term_name(agent, start_after(known.claim, stamp))
    return known._replace(permit=known.permit._replace(term=term, token=token))


def is_let_go(claim: Claim, lease: Lease | None) -> bool:
    """The folder shows that its term is over. Only a successor's machine can say that its process is, too."""
    return not claim.successor and lease is not None and lease.term == claim.term and lease.released


def _refuse_if_held(known: Known, request: Request, uptime: int, now: int) -> None:
    claim = known.claim
    remedy = f"Wait, or use `marvin-watch {request.command or 'take'} --force`." if request.command else STOP
    if known.is_in_doubt(uptime):
        wait = format_duration(known.doubt_until - uptime)
        raise Refused(f"The arbiter has lost its last record, so for {wait} it cannot say who is in charge.", remedy)
    left = 0 if is_let_go(claim, request.lease) else known.held_until - uptime
    if request.successor:
        left = max(left, known.successors_until - uptime)
    elif not request.watched:  # It may be a week old, and only its date can show that.
        left = min(left, claim.at + claim.good_for_ns + (STOPPING if claim.successor else 0) - now)
    if left > 0:
        who, wait = shown(claim.agent), format_duration(left)
        raise Refused(f"The arbiter shows that {who} is in charge for up to {wait} more.", remedy)


# A command's call on the arbiter. It is the only time that a command waits for the network.


def win(project: Project, request: Request, signer: Signer, token: str, *, by_command: bool) -> Claim:
    """The claim that now stands for the caller, which is a hook if it is no command. Raises Refused."""
    where, pace = project.home, pace_of(project.rules)
    if where.owner and not os.access(where.project_inbox, os.W_OK):
        remedy = "Run this command outside the sandbox, where the hooks and the watcher run too."
        raise _unanswered(request, ArbiterError("cannot be asked from a sandbox, which could forge its answer", remedy))
    known = update_known(where, lambda known: after_restart(known, native.elapsed(), pace))
    refuse_if_ended(known, request)
    try:
        if not project.arbiter:
            raise ArbiterError("is not known to this run")
        if (request.carries_on or not by_command) and known.failed and native.elapsed() < known.failed + pace.look:
            raise _unanswered(request, ArbiterError("gave no answer a moment ago"))  # Not a wait at every tool call.
        with locked(where.asking_lock):
            return _race(project, request._replace(watched=is_locked(where.watcher_lock)), signer, token)
    except ArbiterError as error:
        update_known(where, lambda known: known._replace(failed=native.elapsed()))
        raise _unanswered(request, error) from None


def use_bid(project: Project, agent: str, stamp: int, token: str) -> int | None:
    """Give the term that the watcher has won to a run, without the network. Returns its start, if there is one."""
    known = update_known(project.home, lambda known: given_to_run(known, agent, stamp, token, native.elapsed()))
    return start_after(known.claim, stamp) if known.permit.token == token else None


def _race(project: Project, request: Request, signer: Signer, token: str) -> Claim:
    from marvin_watch.arbiter.store import Exchange

    def note(reading: Reading, won: bool = False) -> Known:
        def change(known: Known) -> Known:
            known = learn(known, reading, pace_of(project.rules))
            return known._replace(permit=known.permit._replace(token=token)) if won else known

        return update_known(project.home, change)

    exchange = Exchange(project, _SECONDS)
    reading = exchange.read()
    for _ in range(_TRIES):
        if not (known := note(reading)).follows(reading):
            reading = exchange.read()
            continue
        claim = claim_for(known, request, project.rules, native.elapsed(), time.time_ns())
        reading, won = exchange.swap(reading.version, claim, signer)
        if won and note(reading, won).claim.number == claim.number:
            return claim
    raise Refused("Other machines keep writing to the arbiter first.", "Try again.")


def _unanswered(request: Request, error: ArbiterError) -> Refused:
    if request.carries_on:
        return Refused(
            f"You cannot show that you are still in charge, so another machine may take over. {error.cause}", STOP
        )
    return Refused(f"No agent can take charge without the arbiter. {error.cause}", error.remedy)
