"""A command's call on the arbiter. It is the only time that a command waits for the network."""

import os
import time

from marvin_watch.arbiter.claims import Claim, Known, Reading, after_restart, learn, pace_of
from marvin_watch.arbiter.known import update_known
from marvin_watch.arbiter.store import ArbiterError
from marvin_watch.base.errors import STOP, Refused
from marvin_watch.channel.signatures import Signer
from marvin_watch.memory.claiming import Request, claim_for, given_to_run, refuse_if_ended, start_after
from marvin_watch.project.locate import Project
from marvin_watch.system import native
from marvin_watch.system.files import is_locked, locked

_SECONDS = 8
_TRIES = 3  # A swap that another has won is decided again.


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
    from marvin_watch.arbiter.exchange import Exchange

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
