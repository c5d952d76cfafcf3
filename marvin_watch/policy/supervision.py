"""The life of one run: lease, start, confirmation, stop, and the release that records its end.

Each step is saved before it is done and can be done again, so the watcher may die between any two.
"""

from dataclasses import replace

from marvin_watch.base.death import Cause, Death
from marvin_watch.base.times import format_duration
from marvin_watch.memory import notes
from marvin_watch.memory.lease import Lease
from marvin_watch.policy import budget
from marvin_watch.policy.evidence import Ending
from marvin_watch.policy.plan import Plan, Release, Spawn, StopRun
from marvin_watch.policy.state import FailedRun, Run, Stop
from marvin_watch.policy.verdict import in_words

_FAILURES_REMEMBERED = 24
_FAILURES_TOLD = 5


def supervise(plan: Plan) -> None:
    run, process, situation = plan.ledger.run, plan.evidence.process, plan.evidence.situation
    if run is None or plan.evidence.blind:
        return
    # The lease, if the latest term is this run's.
    lease = situation.holder.lease if situation.holder and situation.local.token == run.token else None
    if run.term is None and lease is None and process.ending is None:
        budget.refund(plan.ledger)  # The lease was never taken. If it is still wanted, it starts afresh.
        plan.ledger.run = None
        return
    if run.term is None and lease:
        # Time for another watcher's take to arrive, and for ours to reach it.
        wait = 2 * plan.settings.watch.sync_delay if plan.peers else 0
        run = replace(run, term=lease.term, start_at=plan.now + wait)

    if lease and process.started and not run.confirmed and _has_spoken(plan, lease):
        run = replace(run, confirmed=True)
        plan.just_confirmed, plan.ledger.failures = True, ()
        plan.log(
            "confirmed", f"{run.successor} has taken over as {run.agent}.", successor=run.successor, agent=run.agent
        )

    if process.ending:
        plan.ledger.run = _wind_up(plan, run, lease, process.ending)
        return
    if not run.stopping and (stop := _reason_to_stop(plan, run, lease)):
        run = replace(run, stopping=stop)
        plan.log("stopping", f"Stopping {run.successor}: {stop}.", successor=run.successor)
    if run.stopping:
        plan.actions.append(StopRun(run.id))
    elif not process.started and plan.due(run.start_at) and not plan.settling:
        run = _spawn(plan, run)
    plan.ledger.run = run


def _has_spoken(plan: Plan, lease: Lease) -> bool:
    """Only a brief or beat that the watcher did not write counts."""
    situation = plan.evidence.situation
    brief = situation.page and situation.page.agent == lease.agent and situation.page.verified
    wrote_brief = bool(brief and brief.updated_at > lease.start)
    # A write marks the local term before the holding, and has not happened until both show it.
    return wrote_brief or (not lease.starting and (situation.local.confirmed or not lease.released))


def _reason_to_stop(plan: Plan, run: Run, lease: Lease | None) -> Stop | None:
    situation, ledger = plan.evidence.situation, plan.ledger
    held_by_rival = situation.rival.held if situation.rival else None
    ledger.rival_since = held_by_rival and (ledger.rival_since or held_by_rival)
    if lease is None:
        return Stop.DISPLACED
    if lease.released:
        return Stop.LET_GO
    if not plan.evidence.process.started:
        if not lease.starting:
            return Stop.DISPLACED  # Plain `ferry` is at work under the same name.
        withheld = situation.page and situation.page.withheld
        if ledger.paused or situation.predecessor or withheld:
            return Stop.CALLED_OFF
        if run.spawned is None or run.spawned < ledger.settled_at:
            return None
    rival_for = held_by_rival - ledger.rival_since if held_by_rival and ledger.rival_since else 0
    if rival_for >= max(2 * plan.settings.watch.sync_delay, 1):
        return Stop.YIELDED
    confirm_by = (run.spawned or run.start_at) + plan.settings.launch.confirm_within
    if not run.confirmed and plan.due(confirm_by) and not plan.settling:
        return Stop.UNCONFIRMED
    return None


def _spawn(plan: Plan, run: Run) -> Run:
    if run.spawned is None:
        plan.log(
            "launch", f"Starting {run.successor} as {run.agent}.", successor=run.successor, agent=run.agent, run=run.id
        )
    plan.ledger.last_run = (run.term or "", plan.now)
    # The budget counts from the start of the process, however long the lease had to wait.
    plan.ledger.launches = (*plan.ledger.launches[:-1], plan.now)
    failures = tuple(f"{failure.successor}: {failure.why}" for failure in plan.ledger.failures[-_FAILURES_TOLD:])
    # Its time to confirm starts afresh after a restart, but not each time that the start is asked for again.
    if run.spawned is None or run.spawned < plan.ledger.settled_at:
        run = replace(run, spawned=plan.now)
    plan.actions.append(Spawn(run, failures))
    return run


def _wind_up(plan: Plan, run: Run, lease: Lease | None, ending: Ending) -> Run | None:
    """The run stays in the ledger until its release is in the channel."""
    if run.last_note is None:
        run = replace(run, last_note=_account_for(plan, run, lease, ending))
    if lease and run.last_note and lease.holding.note != run.last_note and not plan.evidence.process.release_failed:
        plan.actions.append(Release(run, run.last_note))
        return run
    plan.ledger.rival_since = None
    return None


def _account_for(plan: Plan, run: Run, lease: Lease | None, ending: Ending) -> str:
    """Book how the run ended, and return the note for its release."""
    ledger, started = plan.ledger, plan.evidence.process.started
    stop = run.stopping or (Stop.LET_GO if lease and lease.released else None)
    if stop is None and lease is None and run.term:
        stop = Stop.DISPLACED
    how = f"was stopped: {run.stopping}" if run.stopping else ending.detail
    fields = {"successor": run.successor, "agent": run.agent, "run": run.id, "exit_code": ending.code}

    if stop in (Stop.DISPLACED, Stop.CALLED_OFF, Stop.YIELDED):
        plan.log("ended", f"{run.successor} {how}.", cause=None, confirmed=run.confirmed, **fields)
        if not started:
            budget.refund(ledger)
            ledger.doubted = plan.now  # It cost nothing, so the budget would not stop a loop.
        elif run.stopping:
            headline = f"successor {run.successor} was stopped"
            plan.tell("stopped", run.id, headline, f"It {how}.", "Check that one orchestrator is at work.", local=True)
        calling_off = notes.death_note(Death(Cause.LAUNCH_FAILED))
        return {Stop.DISPLACED: "", Stop.CALLED_OFF: calling_off, Stop.YIELDED: notes.release_note()}[stop]

    own_word = lease.death if lease else None
    if (
        run.confirmed
        and not own_word
        and (stop is Stop.LET_GO or (stop is None and ending.code == 0 and not ending.death))
    ):
        budget.forgive(ledger, run.successor)
        plan.log("ended", f"{run.successor} finished and released Marvin.", cause=None, confirmed=True, **fields)
        return "" if stop else notes.release_note()

    death = own_word or ending.death or Death(Cause.CRASHED if run.confirmed else Cause.LAUNCH_FAILED)
    death = death._replace(vendor=death.vendor or plan.evidence.vendors.get(run.successor))
    ran_for = plan.now - (run.spawned or plan.now)
    how = f"{how}, and {ending.detail}" if run.stopping and ending.misconfigured else how
    why = f"{in_words(death)}. It {how}" + (
        f" (it ran for {format_duration(ran_for)})" if ending.code is not None else ""
    )
    plan.log("ended", f"{run.successor}: {why}.", cause=death.cause, confirmed=run.confirmed, **fields)

    # After a good long run its past failures are forgotten, and a full context is mended by a fresh start.
    proved_itself = run.confirmed and ran_for >= plan.settings.watch.quiet_after
    excused = proved_itself and death.cause is Cause.CONTEXT
    failure = FailedRun(run.successor, why, not run.confirmed and ending.misconfigured, excused)
    ledger.failures = (*ledger.failures[-_FAILURES_REMEMBERED:], failure)
    if proved_itself:
        budget.forgive(ledger, run.successor)
    if not excused:
        budget.note_failure(ledger, run.successor, death, plan.settings.launch, plan.now)
    return notes.death_note(death)
