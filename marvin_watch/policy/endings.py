"""What the end of a run comes to: a release or a death, and what it costs its successor."""

from marvin_watch.base.account import account_in
from marvin_watch.base.death import Cause, Death
from marvin_watch.base.text import one_line
from marvin_watch.base.times import format_duration
from marvin_watch.memory.ending import Ending, Facts, How, died, ending_of
from marvin_watch.memory.lease import Lease
from marvin_watch.policy import budget, spending
from marvin_watch.policy.alerts import Kind
from marvin_watch.policy.evidence import Outcome
from marvin_watch.policy.plan import Plan
from marvin_watch.policy.state import Bill, CleanEnd, FailedRun, Run, Stop
from marvin_watch.policy.verdict import State, in_words, summary_of

_FAILURES_REMEMBERED = 24
WHY_STOPPED = {
    Stop.DISPLACED: "another agent is in charge",
    Stop.CALLED_OFF: "the launch was called off",
    Stop.YIELDED: "the agent that it replaced is still at work",
    Stop.LET_GO: "it stepped down",
    Stop.UNCONFIRMED: "it did not confirm in time that it is at work",
    Stop.SILENT: "it fell silent",
    Stop.STALLED: "it reported a limit and then hung",
    Stop.SPENT: "the day's cap on money or tokens is reached",
    Stop.ALLOWANCE: "it has used the share of its subscription that max_allowance allows",
    Stop.LAPSED: "its time at the arbiter ran out, so another machine could take over",
    Stop.HALTED: "the human asked for it",
}


def account_for(plan: Plan, run: Run, lease: Lease | None, outcome: Outcome) -> Ending | None:
    """Book how the run ended, and return its term's ending. None if there is no release to write."""
    policy_state, started = plan.policy_state, plan.evidence.process.started
    stop = run.stopping or (Stop.LET_GO if run.let_go or (lease and lease.released) else None)
    if stop in (Stop.SPENT, Stop.ALLOWANCE, Stop.LAPSED) and lease and lease.released and not lease.death:
        stop = Stop.LET_GO  # It was quicker, and its own last word stands.
    if stop is None and lease is None and run.term:
        stop = Stop.DISPLACED
    how = f"was stopped: {WHY_STOPPED[run.stopping]}" if run.stopping else outcome.detail
    fields = {"successor": run.successor, "agent": run.agent, "run": run.id, "exit_code": outcome.code}
    fields |= policy_state.bills.get(run.id, Bill(0)).spent._asdict()

    if stop is Stop.HALTED or plan.evidence.process.halted:
        words = f"{run.successor} was stopped: {WHY_STOPPED[Stop.HALTED]}."
        plan.log("ended", words, cause=None, confirmed=run.confirmed, **fields)
        if not started:
            budget.refund(policy_state)
        return None if lease and lease.released else Ending(How.STOPPED)

    if stop in (Stop.DISPLACED, Stop.CALLED_OFF, Stop.YIELDED, Stop.LAPSED):
        plan.log("ended", f"{run.successor} {how}.", cause=None, confirmed=run.confirmed, **fields)
        if not started:
            budget.refund(policy_state)
            policy_state.doubted = plan.now  # It cost nothing, so the budget would not stop a loop.
        elif run.stopping:
            headline = f"successor {run.successor} was stopped"
            plan.tell(Kind.STOPPED, run.id, headline, f"It {how}.", "Check that just one agent is at work.")
        calling_off = died(Death(Cause.LAUNCH_FAILED))
        if stop is Stop.LAPSED:  # No fault of the successor's, so it does not rest.
            unfinished = died(Death(Cause.CRASHED)) if run.confirmed else calling_off
            return Ending() if plan.verdict.state is State.IDLE else unfinished
        return {Stop.DISPLACED: None, Stop.CALLED_OFF: calling_off, Stop.YIELDED: Ending()}[stop]

    death = (lease.death if lease else None) or (None if stop is Stop.LET_GO else outcome.death or _at_cap(plan, stop))
    capped = death is not None and death.cause is Cause.CAP
    account = account_in(plan.evidence.vendors.get(run.successor, ""))
    ending = ending_of(Facts(account, death, exit_code=_own_exit_code(stop, outcome), took_over=run.confirmed))
    if not ending.death or (capped and run.confirmed):
        holder = plan.evidence.situation.holder
        progress = outcome.changed or bool(lease and holder and holder.directed >= holder.began)
        cap = _key_of_cap(plan, run, outcome) if capped else ""
        term = lease.term if lease else ""
        policy_state.clean_end = CleanEnd(term, run.successor, progress, _last_words(outcome), cap)
        budget.forgive(policy_state, run.successor)
        finished = bool(lease and holder and summary_of(holder) is not None)
        result = "finished the work" if finished else "made progress" if progress else "made no progress"
        words = f"{run.successor} {result}, and stepped down."
        if capped:
            words = f"{run.successor} {result}, reached its cap, and stepped down. To allow more, raise {cap}."
        fields |= {"finished": finished, "progress": progress}
        plan.log("ended", words, cause=Cause.CAP if capped else None, confirmed=True, **fields)
        if stop is Stop.LET_GO:
            return None
        return died(Death(Cause.CAP)) if capped else Ending()

    error = "" if death else _error_of(outcome)
    death = ending.death
    ran_for = plan.now - (run.spawned or plan.now)
    how = f"{how}, and {outcome.detail}" if run.stopping and outcome.misconfigured else how
    why = f"{in_words(death)}. It {how}" + (
        f" (it ran for {format_duration(ran_for)})" if outcome.code is not None else ""
    )
    plan.log("ended", f"{run.successor}: {why}.", cause=death.cause, confirmed=run.confirmed, **fields)

    # After a good long run its past failures are forgotten, and a full context is mended by a fresh start.
    proved_itself = run.confirmed and ran_for >= plan.settings.watch.quiet_after
    excused = proved_itself and death.cause is Cause.CONTEXT
    failure = FailedRun(run.successor, why, not run.confirmed and outcome.misconfigured, excused, error)
    policy_state.failures = (*policy_state.failures[-_FAILURES_REMEMBERED:], failure)
    if proved_itself:
        budget.forgive(policy_state, run.successor)
    if not excused:
        printed = outcome.printed if outcome.death else None
        budget.note_failure(policy_state, run.successor, death, plan.settings.launch, plan.now, printed)
    # A cap reads as a release, and this run never took over.
    return died(Death(Cause.LAUNCH_FAILED) if capped else death)


def _own_exit_code(stop: Stop | None, outcome: Outcome) -> int | None:
    """The code of a run that we stopped says nothing of it, and one that stepped down first has ended well."""
    if stop is Stop.LET_GO:
        return 0
    return outcome.code if stop is None else None


def _error_of(outcome: Outcome) -> str:
    return f"Its error: {one_line(outcome.error, 300)}" if outcome.error else _last_words(outcome)


def _key_of_cap(plan: Plan, run: Run, outcome: Outcome) -> str:
    if caps := spending.caps_reached(plan, run.successor):
        return " and ".join(f"`{cap.key}`" for cap in caps) + " under [launch]"
    return "its `max_runtime`" if outcome.overran else "its CLI's own cap on turns or money, in its `args`"


def _at_cap(plan: Plan, stop: Stop | None) -> Death | None:
    if stop is Stop.ALLOWANCE:
        window = spending.overdrawn_window(plan)
        return Death(Cause.USAGE_LIMIT, window.resets_at if window else plan.now)
    return Death(Cause.CAP) if stop is Stop.SPENT else None


def _last_words(outcome: Outcome) -> str:
    denied = f"Denied: {one_line('; '.join(dict.fromkeys(outcome.denied)), 140)}. " if outcome.denied else ""
    return (denied + (f"Its last reply: {one_line(outcome.last_reply, 400)}" if outcome.last_reply else "")).strip()
