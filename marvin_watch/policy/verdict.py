"""The verdict: evidence, settings and the time in; a state, its reason and the next deadline out."""

from enum import StrEnum
from typing import NamedTuple

from marvin_watch.base.death import Cause, Death
from marvin_watch.base.text import count
from marvin_watch.base.times import format_duration, format_time
from marvin_watch.memory.ending import How
from marvin_watch.memory.situation import Holder
from marvin_watch.memory.tasks import Origin, Task, TaskState, Turn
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
    words: str
    next_change: int | None = None  # If nothing happens.
    cause: Cause | None = None
    owed: Owed | None = None
    holder: str = ""  # If the reason is about the holder, it follows this name.
    vouched_until: int = 0  # A session that lives here is not to be replaced before then, though it is silent.

    @property
    def reason(self) -> str:
        return self.said_of(self.holder)

    def said_of(self, who: str) -> str:
        """With the holder as a person would name it."""
        return f"{who} {self.words}" if self.holder else self.words


class Watched(NamedTuple):
    """What only a running watcher knows."""

    settled_at: int = 0
    confirm_by: int | None = None  # Set while this machine waits for its successor.
    awake_since: int = 0


def judge(evidence: Evidence, watch: Watch, now: int, watched: Watched) -> Verdict:
    """The first row of `CASES` that has a verdict."""
    if evidence.blind:
        return Verdict(State.BLIND, evidence.blind)
    if (holder := evidence.situation.holder) is None:
        return Verdict(State.VACANT, "No agent has been in charge of this project yet.")
    verdict = next(filter(None, (rule(evidence, holder, watch, now, watched) for _, rule, _ in CASES)))
    if now < watched.settled_at and verdict.state in (State.GONE, State.IDLE):
        wait = "The watcher has not been watching for long, so it waits for late records before it acts."
        return Verdict(State.LATE, f"{verdict.words} {wait}", watched.settled_at, holder=verdict.holder)
    return verdict


def _in_contest(evidence: Evidence, holder: Holder, watch: Watch, now: int, _: Watched) -> Verdict | None:
    if not (rival := evidence.situation.rival) or not (rival.at_work or holder.is_live(now)):
        return None
    ago = format_duration(now - rival.heard)
    reason = f"{rival.agent} was replaced by {holder.lease.agent} but was still at work {ago} ago."
    quiet_at = (rival.at_work or rival.heard) + watch.quiet_after
    return Verdict(State.CONTESTED, reason, quiet_at if rival.at_work else min(quiet_at, holder.live_until))


def _after_release(evidence: Evidence, holder: Holder, watch: Watch, now: int, _: Watched) -> Verdict | None:
    if holder.released is None:
        return None
    agent, ago = holder.lease.agent, format_duration(now - holder.released)
    death, task = holder.lease.death, evidence.tasks.open
    if death and death.cause is not Cause.CAP and (task or evidence.has_fleet):
        return _after_death(task, holder, death, watch, now)
    owed = _owed(evidence, now)
    if owed and owed.only_next and ended_as(holder, How.UNDONE) and not is_handed(evidence):
        owed = None  # The plan was that of the runs which the human took back.
    owed_from = attention[0] if (attention := evidence.workload.attention) and not owed else None
    how = f"stopped {ago} ago: {in_words(death)}" if death else f"stepped down {ago} ago"
    if holder.trusted and holder.lease.ending and holder.lease.ending.how in _ENDED:
        how = f"{_ENDED[holder.lease.ending.how]} {ago} ago"
    words = f"{how}. {_what_waits(evidence, owed)}"
    return Verdict(State.RELEASED, words, owed_from, death.cause if death else None, owed, agent)


_ENDED = {
    How.DONE: "finished the work",
    How.GAVE_UP: "gave up",
    How.STOPPED: "was stopped by you",
    How.UNDONE: "ran undo",
    How.LEFT: "was closed",
    How.VANISHED: "was closed or killed",
    How.UNBEGUN: "failed before its session began,",
}


def _after_death(task: Task | None, holder: Holder, death: Death, watch: Watch, now: int) -> Verdict:
    assert holder.released is not None
    agent, back_by = holder.lease.agent, holder.released + watch.grace
    why = "an error ended its turn" if task and task.error and death.cause is Cause.CRASHED else in_words(death)
    words = f"stopped {format_duration(now - holder.released)} ago: {why}."
    if task and task.restarts and not task.error and death.cause is Cause.CRASHED and now < back_by:
        return Verdict(State.LATE, f"{words} Its CLI may start it again.", back_by, holder=agent)
    return Verdict(State.GONE, words, cause=death.cause, holder=agent)


def _what_waits(evidence: Evidence, owed: Owed | None) -> str:
    task = evidence.tasks.current
    if owed:
        return f"Work waits: {owed.what}."
    if not task or task.state is TaskState.FINISHED:
        task = evidence.tasks.next_for_hand_over()
    if task and not task.is_open:
        return f"Task {task.id} is {task.state}."
    return "It has asked you a question." if task and task.is_open and task.question else "No work is waiting."


def _while_starting(evidence: Evidence, holder: Holder, _: Watch, now: int, watched: Watched) -> Verdict | None:
    if not holder.lease.starting:
        return None
    agent, confirm_by = holder.lease.agent, watched.confirm_by
    if confirm_by is None and now >= holder.excused_until:
        ago = format_duration(now - holder.began)
        reason = f"A successor was launched as {agent} {ago} ago and never confirmed that it is at work."
        return Verdict(State.GONE, reason, cause=Cause.LAUNCH_FAILED)
    reason = f"A successor is starting as {agent} and has not confirmed yet that it is at work."
    return Verdict(State.STARTING, reason, confirm_by or holder.excused_until)


def _by_session(evidence: Evidence, holder: Holder, watch: Watch, now: int, watched: Watched) -> Verdict | None:
    """The hooks of a session on this machine say more than its silence does."""
    screen, task, agent = evidence.screen, evidence.tasks.open, holder.lease.agent
    if not screen or screen.prompt or not task or task.term != holder.lease.term:
        return None
    awake = watched.awake_since if screen.lives else 0
    if task.attended and task.is_at_rest:
        verdict = _between_turns(task, max(task.turn_at, awake), watch, now)
        is_excused = verdict.state is State.GONE and holder.is_live(now)
        return None if is_excused else verdict._replace(holder=agent)
    if not screen.lives or task.turn not in (Turn.WORKING, Turn.BACKGROUND):
        return None
    if (since := busy_since(evidence)) and now < (until := max(since, awake) + watch.stale_after):
        what = "in a tool call" if task.turn is Turn.WORKING else "waiting for its own background job or wake-up"
        if task.turn is Turn.BACKGROUND or now >= since + watch.quiet_after // 2:
            words = f"has been {what} for {format_duration(now - since)}."
            return Verdict(State.ALIVE, words, until, holder=agent, vouched_until=until)
    until = max(awake, screen.stirred) + watch.quiet_after
    if holder.live_until <= now < until:
        words = f"is still running. If it stays silent, it can be replaced in {format_duration(until - now)}."
        return Verdict(State.LATE, words, until, holder=agent, vouched_until=until)
    return None


def _between_turns(task: Task, since: int, watch: Watch, now: int) -> Verdict:
    ago = format_duration(now - task.turn_at)
    told_at, gone_at = since + watch.quiet_after, since + 2 * watch.quiet_after
    if task.turn is Turn.ENDED:
        words, vouched_until = f"ended its turn {ago} ago, with steps left.", gone_at
        if now >= gone_at:
            return Verdict(State.GONE, words, owed=Owed(task.turn_at, task.turn_at, "steps are left", only_next=True))
    else:
        how = "asked you a question" if task.turn is Turn.ASKED else "was interrupted by you"
        words, vouched_until = f"{how} {ago} ago, and waits.", now + 2 * watch.quiet_after
    if now < told_at:
        return Verdict(State.ALIVE, words, told_at, vouched_until=vouched_until)
    return Verdict(State.IDLE, words, gone_at if task.turn is Turn.ENDED else None, vouched_until=vouched_until)


def _while_live(evidence: Evidence, holder: Holder, watch: Watch, now: int, _: Watched) -> Verdict | None:
    agent = holder.lease.agent
    if wait := at_prompt(evidence, now):
        words = f"has been waiting for you at a prompt for {format_duration(now - wait.since)}."
        return Verdict(State.ALIVE, words, None if evidence.screen else holder.live_until, holder=agent)
    if not holder.is_live(now):
        return None
    sign = "heartbeat" if holder.heard_by in (None, "holding") else holder.heard_by
    heard = f"was heard {format_duration(now - holder.heard)} ago ({sign})"
    late_at = max(holder.heard + watch.quiet_after * 2 // 3, holder.excused_until)
    if now >= late_at:
        words = f"{heard}. If it stays silent, it can be replaced in {format_duration(holder.live_until - now)}."
        return Verdict(State.LATE, words, holder.live_until, holder=agent)
    busy = f" and is busy for {format_duration(holder.excused_until - now)} more" if now < holder.excused_until else ""
    return Verdict(State.ALIVE, f"{heard}{busy}.", late_at, holder=agent)


def _in_silence(evidence: Evidence, holder: Holder, watch: Watch, now: int, _: Watched) -> Verdict:
    agent, silent = holder.lease.agent, f"has been silent for {format_duration(now - holder.heard)}"
    owed, unfinished, attention = _owed(evidence, now), evidence.workload.unfinished, evidence.workload.attention
    if owed is None:
        left = f" {count(unfinished, 'task')} unfinished, and no worker is moving." if unfinished else ""
        words = f"{silent}, and no work is waiting for it.{left}"
        return Verdict(State.IDLE, words, attention[0] if attention else None, holder=agent)
    if now < owed.since + watch.grace:
        words = f"{silent}, and work has just come: {owed.what}."
        return Verdict(State.LATE, words, owed.since + watch.grace, holder=agent)
    return Verdict(State.GONE, f"{silent} while work waits: {owed.what}.", owed=owed, holder=agent)


CASES = (
    ("a replaced holder is heard again", _in_contest, (State.CONTESTED,)),
    ("the holder has let go", _after_release, (State.RELEASED, State.LATE, State.GONE)),
    ("a successor has yet to confirm", _while_starting, (State.STARTING, State.GONE)),
    ("your session rests, is busy or still runs", _by_session, (State.ALIVE, State.LATE, State.IDLE, State.GONE)),
    ("the lease runs, or a prompt waits for you", _while_live, (State.ALIVE, State.LATE)),
    ("the holder is silent", _in_silence, (State.IDLE, State.LATE, State.GONE)),
)


def _owed(evidence: Evidence, now: int) -> Owed | None:
    situation, workload, task = evidence.situation, evidence.workload, evidence.tasks.open
    is_released = situation.holder is not None and situation.holder.released is not None
    if task and task.turn is Turn.HANDED:  # The watcher first frees the lease.
        return Owed(task.turn_at, task.turn_at, f"task {task.id} is handed over", True) if is_released else None
    debts = []
    if moved := situation.moved:
        debts.append(Owed(moved.first, moved.latest, moved.what))
    if workload.attention and workload.attention[0] <= now:
        debts.append(Owed(workload.attention[0], *workload.attention))
    if debts:
        return Owed(min(debt.since for debt in debts), max(debt.newest for debt in debts), debts[0].what)
    if not workload.tasks and has_next(evidence) and situation.page_at is not None:
        return Owed(situation.page_at, situation.page_at, "the brief names a next step", only_next=True)
    if task and situation.holder and _was_cut_off(task, situation.holder, evidence):
        return Owed(task.turn_at, task.turn_at, "it was in the middle of a task of yours", only_next=True)
    return None


def _was_cut_off(task: Task, holder: Holder, evidence: Evidence) -> bool:
    """Nothing names a next step, but no agent has come to the end of the task either."""
    if evidence.has_fleet and max(task.spoke, task.began) <= (evidence.situation.page_at or 0):
        return False  # A brief has said since where it stands.
    if task.turn is not Turn.ON_RUN:
        return task.turn in (Turn.WORKING, Turn.BACKGROUND) or task.todos > 0
    if task.origin in (Origin.BRIEF, Origin.UNKNOWN):
        return False
    return holder.released is None or holder.lease.death is not None or holder.lease.ended(How.UNBEGUN)


def busy_since(evidence: Evidence) -> int:
    """When the holder's session began the tool call or the wait that it is in. Zero if it is in neither."""
    screen, task = evidence.screen, evidence.tasks.open
    if not screen or not screen.lives or screen.prompt or not task:
        return 0
    if task.turn is Turn.BACKGROUND:
        return task.turn_at
    return screen.call_since if task.turn is Turn.WORKING else 0


def is_handed(evidence: Evidence) -> bool:
    return evidence.tasks.open is not None and evidence.tasks.open.turn is Turn.HANDED


def is_attended(evidence: Evidence) -> bool:
    """The holder is the human's own session here, or was. Its silence is no news, and it need keep no brief."""
    task, holder = evidence.tasks.current, evidence.situation.holder
    return evidence.attended or bool(task and holder and task.attended and task.term == holder.lease.term)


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
    page, task = evidence.situation.page, evidence.tasks.current
    if not (page and page.verified and page.verified.next.strip()):
        return False
    is_over = task is not None and task.state in (TaskState.PARKED, TaskState.FINISHED)
    return not is_over or page.verified.updated_at != evidence.tasks.seen.brief


def ended_as(holder: Holder, *hows: How) -> bool:
    """Only a trusted holder's word counts."""
    return holder.trusted and any(map(holder.lease.ended, hows))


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
