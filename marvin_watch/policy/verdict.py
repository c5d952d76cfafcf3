"""The verdict: evidence, settings and the time in; a state, its reason and the next deadline out."""

from enum import StrEnum
from typing import NamedTuple

from marvin_watch.base.death import Cause, Death
from marvin_watch.base.text import count
from marvin_watch.base.times import format_duration, format_time
from marvin_watch.memory.ending import How
from marvin_watch.memory.situation import Holder
from marvin_watch.policy.evidence import Evidence, Wait
from marvin_watch.project.settings import Watch


class State(StrEnum):
    VACANT = "vacant"
    STARTING = "starting"
    ALIVE = "alive"
    LATE = "late"
    GONE = "gone"
    IDLE = "idle"
    RELEASED = "released"
    CONTESTED = "contested"
    BLIND = "blind"


class Owed(NamedTuple):
    """Work that waits for the orchestrator."""

    since: int
    newest: int
    what: str
    only_next: bool = False


class Verdict(NamedTuple):
    state: State
    reason: str
    next_change: int | None = None  # If nothing happens.
    cause: Cause | None = None
    owed: Owed | None = None


def judge(evidence: Evidence, watch: Watch, now: int, settled_at: int = 0, confirm_by: int | None = None) -> Verdict:
    """The first row of `CASES` that has a verdict. `confirm_by` is set while this machine waits for its successor."""
    if evidence.blind:
        return Verdict(State.BLIND, evidence.blind)
    if (holder := evidence.situation.holder) is None:
        return Verdict(State.VACANT, "No agent has been in charge of this project yet.")
    verdict = next(filter(None, (rule(evidence, holder, watch, now, confirm_by) for _, rule, _ in CASES)))
    if now < settled_at and verdict.state in (State.GONE, State.IDLE):
        wait = "The watcher has not been watching for long, so it waits for late records before it acts."
        return Verdict(State.LATE, f"{verdict.reason} {wait}", settled_at)
    return verdict


def _in_contest(evidence: Evidence, holder: Holder, watch: Watch, now: int, _: int | None) -> Verdict | None:
    if not (rival := evidence.situation.rival) or not (rival.at_work or holder.is_live(now)):
        return None
    ago = format_duration(now - rival.heard)
    reason = f"{rival.agent} was replaced by {holder.lease.agent} but was still at work {ago} ago."
    quiet_at = (rival.at_work or rival.heard) + watch.quiet_after
    return Verdict(State.CONTESTED, reason, quiet_at if rival.at_work else min(quiet_at, holder.live_until))


def _after_release(evidence: Evidence, holder: Holder, watch: Watch, now: int, _: int | None) -> Verdict | None:
    if holder.released is None:
        return None
    agent, ago = holder.lease.agent, format_duration(now - holder.released)
    death = holder.lease.death
    if death and death.cause is not Cause.CAP:
        return Verdict(State.GONE, f"{agent} stopped {ago} ago: {in_words(death)}.", cause=death.cause)
    owed = _owed(evidence, now)
    if owed and owed.only_next and holder.trusted and holder.lease.ended(How.UNDONE):
        owed = None  # The plan was that of the runs which the human took back.
    waiting = f"Work waits: {owed.what}." if owed else "No work is waiting."
    owed_from = attention[0] if (attention := evidence.workload.attention) and not owed else None
    how = f"stopped {ago} ago: {in_words(death)}" if death else f"stepped down {ago} ago"
    if summary_of(holder) is not None:
        how = f"finished the work {ago} ago"
    if holder.trusted and holder.lease.ended(How.STOPPED):
        how = f"was stopped by you {ago} ago"
    if holder.trusted and holder.lease.ended(How.UNDONE):
        how = f"undid the last runs {ago} ago"
    return Verdict(State.RELEASED, f"{agent} {how}. {waiting}", owed_from, death.cause if death else None, owed)


def _while_starting(evidence: Evidence, holder: Holder, _: Watch, now: int, confirm_by: int | None) -> Verdict | None:
    if not holder.lease.starting:
        return None
    agent = holder.lease.agent
    if confirm_by is None and now >= holder.excused_until:
        ago = format_duration(now - holder.began)
        reason = f"A successor was launched as {agent} {ago} ago and never confirmed that it is at work."
        return Verdict(State.GONE, reason, cause=Cause.LAUNCH_FAILED)
    reason = f"A successor is starting as {agent} and has not confirmed yet that it is at work."
    return Verdict(State.STARTING, reason, confirm_by or holder.excused_until)


def _while_live(evidence: Evidence, holder: Holder, watch: Watch, now: int, _: int | None) -> Verdict | None:
    if wait := at_prompt(evidence, now):
        reason = f"{holder.lease.agent} has been waiting for you at a prompt for {format_duration(now - wait.since)}."
        return Verdict(State.ALIVE, reason, None if evidence.screen else holder.live_until)
    if not holder.is_live(now):
        return None
    sign = "heartbeat" if holder.heard_by in (None, "holding") else holder.heard_by
    heard = f"{holder.lease.agent} was heard {format_duration(now - holder.heard)} ago ({sign})"
    late_at = max(holder.heard + watch.quiet_after * 2 // 3, holder.excused_until)
    if now >= late_at:
        left = format_duration(holder.live_until - now)
        return Verdict(State.LATE, f"{heard}. If it stays silent, it can be replaced in {left}.", holder.live_until)
    busy = f" and is busy for {format_duration(holder.excused_until - now)} more" if now < holder.excused_until else ""
    return Verdict(State.ALIVE, f"{heard}{busy}.", late_at)


def _in_silence(evidence: Evidence, holder: Holder, watch: Watch, now: int, _: int | None) -> Verdict:
    silent = f"{holder.lease.agent} has been silent for {format_duration(now - holder.heard)}"
    owed, (_tasks, unfinished, attention) = _owed(evidence, now), evidence.workload
    if owed is None:
        left = f" {count(unfinished, 'task')} unfinished, and no worker is moving." if unfinished else ""
        return Verdict(
            State.IDLE, f"{silent}, and no work is waiting for it.{left}", attention[0] if attention else None
        )
    if now < owed.since + watch.grace:
        return Verdict(State.LATE, f"{silent}, and work has just come: {owed.what}.", owed.since + watch.grace)
    return Verdict(State.GONE, f"{silent} while work waits: {owed.what}.", owed=owed)


CASES = (
    ("a replaced holder is heard again", _in_contest, (State.CONTESTED,)),
    ("the holder has let go", _after_release, (State.RELEASED, State.GONE)),
    ("a successor has yet to confirm", _while_starting, (State.STARTING, State.GONE)),
    ("the lease runs, or a prompt waits for you", _while_live, (State.ALIVE, State.LATE)),
    ("the holder is silent", _in_silence, (State.IDLE, State.LATE, State.GONE)),
)


def _owed(evidence: Evidence, now: int) -> Owed | None:
    situation, workload = evidence.situation, evidence.workload
    debts = []
    if moved := situation.moved:
        debts.append(Owed(moved.first, moved.latest, moved.what))
    if workload.attention and workload.attention[0] <= now:
        debts.append(Owed(workload.attention[0], *workload.attention))
    if debts:
        return Owed(min(debt.since for debt in debts), max(debt.newest for debt in debts), debts[0].what)
    if not workload.tasks and has_next(evidence) and situation.page_at is not None:
        return Owed(situation.page_at, situation.page_at, "the brief names a next step", only_next=True)
    holder = situation.holder
    if has_unbriefed_task(evidence) and evidence.mid_turn and holder and holder.released is None:
        return Owed(evidence.task_noted, evidence.task_noted, "it was in the middle of a task of yours", only_next=True)
    return None


def at_prompt(evidence: Evidence, now: int) -> Wait | None:
    """As this machine sees the holder's session, or else as the watcher on the holder's machine says."""
    if not (holder := evidence.situation.holder) or holder.released is not None:
        return None
    if evidence.screen:
        return evidence.screen.prompt
    if not holder.trusted or not holder.is_live(now):
        return None
    if (since := holder.lease.note.waiting_since) is None:
        return None
    waited = max(holder.lease.holding.touched_at - since, 0)  # Both by that machine's clock.
    return Wait(holder.heard - waited, "A question or a permission prompt is open in its terminal.")


def has_next(evidence: Evidence) -> bool:
    page = evidence.situation.page
    return bool(page and page.verified and page.verified.next.strip())


def has_unbriefed_task(evidence: Evidence) -> bool:
    """The human gave a task, and no brief has said since then where it stands."""
    return evidence.task_noted > (evidence.situation.page_at or 0)


def summary_of(holder: Holder) -> str | None:
    """None unless a trusted holder has said `done`."""
    ending = holder.lease.ending
    return ending.text if holder.trusted and ending and ending.how is How.DONE else None


def in_words(death: Death) -> str:
    words = {
        Cause.USAGE_LIMIT: "it hit its usage limit",
        Cause.THROTTLED: "its vendor throttled it",
        Cause.CONTEXT: "its context is full",
        Cause.AUTH: "its credentials were refused",
        Cause.CRASHED: "it crashed",
        Cause.LAUNCH_FAILED: "it never took over",
        Cause.CAP: "it reached a cap that the config sets",
    }[death.cause]
    return f"{words}, which lasts until {format_time(death.until)}" if death.until else words
