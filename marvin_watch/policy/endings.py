"""What the end of a run comes to: a release or a death, and what it costs its successor."""

from marvin_watch.base.death import Cause, Death, account_in
from marvin_watch.base.text import one_line
from marvin_watch.base.times import format_duration
from marvin_watch.memory.ending import Ending, Facts, How, died, ending_of
from marvin_watch.memory.lease import Lease
from marvin_watch.policy import spending
from marvin_watch.policy.evidence import Outcome
from marvin_watch.policy.plan import Plan
from marvin_watch.policy.state import CleanEnd, FailedRun, Kind, Run, Stop
from marvin_watch.policy.verdict import State, in_words, summary_of

_FAILURES_REMEMBERED = 24
_NO_FAULT_OF_ITS_OWN = (Stop.DISPLACED, Stop.CALLED_OFF, Stop.YIELDED, Stop.LAPSED)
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
    stop = _why_stopped(run, lease)
    if stop is Stop.HALTED or plan.evidence.process.halted:
        _log_end(plan, run, outcome, f"{run.successor} was stopped: {WHY_STOPPED[Stop.HALTED]}.")
        if not plan.evidence.process.started:
            spending.refund(plan, run)
        return None if lease and lease.released else Ending(How.STOPPED)
    if stop in _NO_FAULT_OF_ITS_OWN:
        _book_withdrawal(plan, run, outcome)
        return _ending_of_withdrawal(plan, run, stop)

    reported = lease.death if lease else None
    if not reported and stop is not Stop.LET_GO:
        reported = outcome.death or _at_cap(plan, stop)
    account = account_in(plan.evidence.vendors.get(run.successor, ""))
    ending = ending_of(Facts(account, reported, exit_code=_own_exit_code(stop, outcome), took_over=run.confirmed))
    capped = reported is not None and reported.cause is Cause.CAP
    if ending.death and not (capped and run.confirmed):
        _book_failure(plan, run, outcome, ending.death, error="" if reported else _error_of(outcome))
        # A cap reads as a release, and this run never took over.
        return died(Death(Cause.LAUNCH_FAILED)) if capped else ending
    _book_clean_end(plan, run, lease, outcome, capped=capped)
    if stop is Stop.LET_GO:
        return None
    return died(Death(Cause.CAP)) if capped else ending


def _why_stopped(run: Run, lease: Lease | None) -> Stop | None:
    """None if it ended by itself while it held the lease."""
    released = lease is not None and lease.released
    if run.stopping in (Stop.SPENT, Stop.ALLOWANCE, Stop.LAPSED) and lease and released and not lease.death:
        return Stop.LET_GO  # It stepped down before we could stop it, and its own last word stands.
    if run.stopping in (Stop.SILENT, Stop.STALLED) and lease and (lease.ended(How.DONE) or lease.ended(How.GAVE_UP)):
        return Stop.LET_GO  # It was only slow, and another run would do finished work again.
    if run.stopping:
        return run.stopping
    if run.let_go or released:
        return Stop.LET_GO
    return Stop.DISPLACED if lease is None and run.term else None


def _book_withdrawal(plan: Plan, run: Run, outcome: Outcome) -> None:
    how = _how_it_ended(run, outcome)
    _log_end(plan, run, outcome, f"{run.successor} {how}.")
    if not plan.evidence.process.started:
        spending.refund(plan, run)
        plan.policy_state.doubted = plan.now  # It cost nothing, so the budget would not stop a loop.
    elif run.stopping:
        headline = f"successor {run.successor} was stopped"
        plan.tell(Kind.STOPPED, run.id, headline, f"It {how}.", "Check that just one agent is at work.")


def _ending_of_withdrawal(plan: Plan, run: Run, stop: Stop | None) -> Ending | None:
    if stop is Stop.DISPLACED:
        return None
    if stop is Stop.YIELDED or (stop is Stop.LAPSED and plan.verdict.state is State.IDLE):
        return Ending()
    # The work is unfinished, so the term ends as a death. It names no account, so that none rests.
    return ending_of(Facts(took_over=stop is Stop.LAPSED and run.confirmed))


def _book_clean_end(plan: Plan, run: Run, lease: Lease | None, outcome: Outcome, *, capped: bool) -> None:
    holder = plan.evidence.situation.holder if lease else None
    progress = outcome.changed or (holder is not None and holder.directed >= holder.began)
    finished = holder is not None and summary_of(holder) is not None
    cap = _key_of_cap(plan, run, outcome) if capped else ""
    term = lease.term if lease else ""
    has_briefed = holder is not None and (plan.evidence.situation.page_at or 0) >= holder.began
    is_deaf, words = run.is_deaf and not has_briefed, _last_words(outcome)
    plan.policy_state.clean_end = CleanEnd(term, run.successor, progress, words, cap, is_deaf, outcome.left_uncommitted)
    spending.forgive(plan, run.successor)
    result = "made progress" if progress else "made no progress"
    if finished:
        result = "finished the work"
    words = f"{run.successor} {result}, and stepped down."
    if capped:
        words = f"{run.successor} {result}, reached its cap, and stepped down. To allow more, raise {cap}."
    _log_end(plan, run, outcome, words, Cause.CAP if capped else None, finished=finished, progress=progress)


def _book_failure(plan: Plan, run: Run, outcome: Outcome, death: Death, error: str) -> None:
    policy_state, ran_for = plan.policy_state, plan.now - (run.spawned or plan.now)
    why = f"{in_words(death)}. It {_how_it_ended(run, outcome)}"
    if run.stopping and outcome.misconfigured:
        why += f", and {outcome.detail}"
    if outcome.code is not None:
        why += f" (it ran for {format_duration(ran_for)})"
    _log_end(plan, run, outcome, f"{run.successor}: {why}.", death.cause)

    # After a good long run its past failures are forgotten, and a full context is mended by a fresh start.
    proved_itself = run.confirmed and ran_for >= plan.settings.watch.quiet_after
    excused = proved_itself and death.cause is Cause.CONTEXT
    failure = FailedRun(run.successor, why, not run.confirmed and outcome.misconfigured, excused, error)
    policy_state.failures = (*policy_state.failures[-_FAILURES_REMEMBERED:], failure)
    if proved_itself:
        spending.forgive(plan, run.successor)
    if not excused:
        printed = outcome.printed if outcome.death else None
        spending.note_failure(plan, run.successor, death, printed)


def _log_end(plan: Plan, run: Run, outcome: Outcome, words: str, cause: Cause | None = None, **more: bool) -> None:
    fields = {"successor": run.successor, "agent": run.agent, "run": run.id, "exit_code": outcome.code}
    fields |= spending.bill_of(plan, run).spent._asdict()
    plan.log("ended", words, cause=cause, confirmed=run.confirmed, **fields, **more)


def _how_it_ended(run: Run, outcome: Outcome) -> str:
    return f"was stopped: {WHY_STOPPED[run.stopping]}" if run.stopping else outcome.detail


def _own_exit_code(stop: Stop | None, outcome: Outcome) -> int | None:
    """The code of a run that we stopped says nothing of it, and one that stepped down first has ended well."""
    if stop is Stop.LET_GO:
        return 0
    return outcome.code if stop is None else None


def _error_of(outcome: Outcome) -> str:
    return f"Its error: {one_line(outcome.error, 300)}" if outcome.error else _last_words(outcome)


def _key_of_cap(plan: Plan, run: Run, outcome: Outcome) -> str:
    if caps := spending.caps_passed(plan, run):
        return spending.keys_in_words(caps)
    return "its `max_runtime`" if outcome.overran else "its CLI's own cap on turns or money, in its `args`"


def _at_cap(plan: Plan, stop: Stop | None) -> Death | None:
    if stop is Stop.ALLOWANCE:
        window = spending.overdrawn_window(plan)
        return Death(Cause.USAGE_LIMIT, window.resets_at if window else plan.now)
    return Death(Cause.CAP) if stop is Stop.SPENT else None


def _last_words(outcome: Outcome) -> str:
    denied = f"Denied: {one_line('; '.join(dict.fromkeys(outcome.denied)), 140)}. " if outcome.denied else ""
    return (denied + (f"Its last reply: {one_line(outcome.last_reply, 400)}" if outcome.last_reply else "")).strip()
