"""What a command may claim at the arbiter, for a new term or for one whose permit has run out. Pure."""

from typing import NamedTuple

from marvin_watch.arbiter.claims import STOPPING, Claim, Known, opening, pace_of, sequel
from marvin_watch.base.errors import STOP, Refused
from marvin_watch.base.times import format_duration
from marvin_watch.channel.names import shown
from marvin_watch.memory.lease import Lease, term_name
from marvin_watch.project.config import LeaseRules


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
    stopping = STOPPING * (known.is_ours and known.claim.held and known.claim.successor)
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
        left = min(left, claim.at + claim.good_for_ns + STOPPING * claim.successor - now)
    if left > 0:
        who, wait = shown(claim.agent), format_duration(left)
        raise Refused(f"The arbiter shows that {who} is in charge for up to {wait} more.", remedy)
