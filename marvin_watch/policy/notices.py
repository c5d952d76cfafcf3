"""What the human is told once, with no reminders and no all-clear."""

from typing import Any

from marvin_watch.base.secrets import masked
from marvin_watch.base.text import checksum, one_line
from marvin_watch.base.times import format_duration
from marvin_watch.memory import notes
from marvin_watch.memory.ending import How
from marvin_watch.memory.lease import beat_interval
from marvin_watch.memory.situation import Holder
from marvin_watch.memory.tasks import Origin, Parked, Task, TaskState, Turn
from marvin_watch.policy import incidents
from marvin_watch.policy.evidence import Evidence, Wait
from marvin_watch.policy.incidents import MOMENT, is_told_elsewhere, obstacle_key
from marvin_watch.policy.launching import LaunchDecision, is_by_hand, why_none_can_start
from marvin_watch.policy.plan import BeatForHolder, Plan
from marvin_watch.policy.state import Asked, Kind, PolicyState, Priority
from marvin_watch.policy.verdict import State, at_prompt, busy_since, ended_as, has_next, is_attended, is_handed

# Of one kind within `remind_every`. A further one waits, and is given then if it still holds.
_MOST_OF_A_KIND = 3
_PROBLEMS_NAMED = 3
VACANT_NEXT = "Start your agent with `marvin-watch run -- COMMAND`, or have it run `marvin-watch brief`."
_LOST = "The last agent left no brief and nothing was kept of its session, so its successor was told nothing."

PROMPT_NEXT = "Answer it in its terminal. No successor is launched while the question is open."
QUESTION_NEXT = 'Answer in its terminal, or with `marvin-watch tell "..."`.'
_LINES_WEIGHED, _LONGEST_QUESTION, _LONGEST_READ = 200, 500, 5_000
_NO_QUESTION = ("", "none", "nothing", "no", "n/a")


def give(plan: Plan, decision: LaunchDecision) -> None:
    evidence, state, holder = plan.evidence, plan.verdict.state, plan.holder
    if evidence.fault:
        next_step = "Alerts still go out, but no successor is launched until you mend that."
        once(plan, Kind.FAULT, evidence.fault, "the watcher cannot keep its state", evidence.fault, next_step)
    else:
        plan.forget("fault:")
    if state is State.BLIND:
        return
    _of_problems(plan)
    if holder:
        _of_intruders(plan, holder)
        _of_finishing(plan, holder, decision)
    if plan.policy_state.paused or plan.settling:
        return
    _of_approvals(plan)
    if holder:
        _of_long_call(plan, holder)
        _of_silence(plan, holder, decision)
        _of_launches(plan, decision)
    elif not plan.tasks.open:
        at = plan.policy_state.since + plan.settings.watch.quiet_after
        once(plan, Kind.VACANT, "", "no agent is in charge", plan.reason, VACANT_NEXT, at)


def contested_next(plan: Plan, rival: str) -> str:
    return f"Check that only one of {plan.who} and {rival} is running."


def _of_silence(plan: Plan, holder: Holder, decision: LaunchDecision) -> None:
    verdict, agent, task = plan.verdict, plan.who, plan.tasks.open
    if task and task.turn in (Turn.ASKED, Turn.INTERRUPTED) and task.attended and verdict.state is not State.GONE:
        _of_question(plan, task, decision)
    elif verdict.state is State.IDLE:
        is_on_its_way = task and task.turn is Turn.HANDED and not why_none_can_start(plan)
        if not is_on_its_way and (task or not is_attended(plan.evidence)):
            key = f"{holder.lease.term}:{task.turn_at}" if task and task.attended else holder.silence
            once(plan, Kind.IDLE, key, f"{agent} is idle", plan.reason, decision.words)
    elif verdict.state is State.RELEASED and decision.obstacle in (None, "fault"):
        _of_release(plan, holder, decision)
    elif verdict.state in (State.ALIVE, State.LATE) and holder.is_live(plan.now):
        if at_prompt(plan.evidence, plan.now) or is_attended(plan.evidence):
            return
        page = plan.evidence.situation.page
        key = f"{holder.lease.term}:{page and page.claimed_date}"
        age = format_duration(max(plan.now - holder.stale_at, 0) + plan.settings.watch.stale_after)
        reason = f"{agent} is alive but has not written its brief, the plan that a successor starts from, for {age}."
        next_step = "Ask it to run `marvin-watch brief`."
        once(plan, Kind.STALE, key, "the brief is stale", reason, next_step, holder.stale_at)


def _of_question(plan: Plan, task: Task, decision: LaunchDecision) -> None:
    """A session that waits for the human, who has had a quiet window to notice."""
    if plan.verdict.state in (State.IDLE, State.RELEASED):
        key, at = f"task {task.id}:{task.turn_at}", task.turn_at + plan.settings.watch.quiet_after
        once(plan, Kind.QUESTION, key, _headline(plan), plan.reason, decision.words, at, quote=task.question)


def _of_long_call(plan: Plan, holder: Holder) -> None:
    since, verdict, screen = busy_since(plan.evidence), plan.verdict, plan.evidence.screen
    if since and screen and verdict.state is State.ALIVE and verdict.vouched_until:
        wait = format_duration(verdict.vouched_until - plan.now)
        then = f"It is still running, so it is not replaced for another {wait}."
        at = max(max(since, screen.stirred) + plan.settings.watch.quiet_after, holder.excused_until)
        once(plan, Kind.LONG_CALL, str(since), f"{plan.who} has been busy for long", plan.reason, then, at)


def _of_approvals(plan: Plan) -> None:
    """One alert for the newest, since every alert lists all that wait on the human."""
    if approvals := plan.evidence.situation.approvals:
        newest, at = approvals[-1], approvals[0].since + plan.settings.watch.grace
        reason, next_step = f"No agent can do this for you: {newest}.", "Review it with `ferry`, as the fleet's master."
        once(plan, Kind.APPROVAL, f"{newest.task}:{newest.revision}", "a result waits for you", reason, next_step, at)


def _of_release(plan: Plan, holder: Holder, decision: LaunchDecision) -> None:
    policy_state, verdict, watch = plan.policy_state, plan.verdict, plan.settings.watch
    assert holder.released is not None
    if ended_as(holder, How.GAVE_UP):
        return  # That has its own alert.
    is_new = is_handed(plan.evidence) or (plan.tasks.open is not None and plan.evidence.tasks.open is None)
    # A launch that follows a release is routine, unless the human is given time to stop it.
    routine = decision.coming and (is_new or not (plan.settings.launch.delay or is_by_hand(holder)))
    task = plan.tasks.current
    if holder.lease.ended(How.VANISHED) and task and task.state is TaskState.PARKED and task.parked is Parked.LEFT:
        headline, at = f"{plan.who} ended with steps left", holder.released + watch.quiet_after
        once(plan, Kind.RELEASED, holder.silence, headline, plan.reason, decision.words, at)
        return
    is_over = ended_as(holder, How.DONE, How.UNDONE, How.LEFT, How.UNBEGUN)
    if not plan.evidence.has_fleet and ((task and task.state is TaskState.PARKED) or (not task and holder.lease.death)):
        is_over = True  # The human has parked or dropped it.
    end, quiet_key = plan.clean_end, f"{Kind.RELEASED}:{holder.silence}:quiet"
    before = next((each for each in plan.tasks.all if each.term == holder.lease.term and not each.is_open), None)
    # With a queue, the next launch is no reason to keep quiet about how this task ended.
    if is_new and before and end and quiet_key not in policy_state.told and not is_over:
        _tell_end(plan, Kind.RELEASED, quiet_key, f"task {before.id} is {before.state}", decision.words, end.quote)
    if routine or (policy_state.run and not decision.coming) or (is_over and not verdict.owed):
        return
    key = f"{holder.silence}:{'owed' if verdict.owed else 'quiet'}"
    at = 0 if verdict.owed else holder.released + watch.quiet_after
    if any(peer.launched == holder.lease.term for peer in plan.peers if peer.trusted):
        # That watcher knows how its run ended. It will launch another or tell, once the last words are over.
        at = max(at, holder.released + watch.grace + (len(plan.peers) + 2) * watch.sync_delay)
    # A run that has set the fleet to work may well end, and is followed when the results come.
    delegated = end and end.progress and plan.evidence.workload.unfinished
    if not end or decision.coming or delegated:
        once(plan, Kind.RELEASED, key, f"{plan.who} has stepped down", plan.reason, decision.words, at)
    elif (key := f"{Kind.RELEASED}:{key}") not in policy_state.told:  # The budget limits these.
        how = "no progress" if not end.progress else "more to do" if has_next(plan.evidence) else "no next step"
        then = f"{decision.words} To allow more, raise {end.cap}." if end.cap else decision.words
        _tell_end(plan, Kind.RELEASED, key, f"{end.successor} ended with {how}", then, end.quote)


def _of_finishing(plan: Plan, holder: Holder, decision: LaunchDecision) -> None:
    """After `done`, with or without `--failing`."""
    ending, key = holder.lease.ending, f"{Kind.FINISHED}:{holder.silence}"
    if not (holder.trusted and ending and ending.how in (How.DONE, How.GAVE_UP)):
        return
    if plan.verdict.state is not State.RELEASED or key in plan.policy_state.told:
        return
    if plan.verdict.owed:
        plan.remember(f"{Kind.RELEASED}:{holder.silence}:owed")
    task = plan.evidence.tasks.ended_in(holder.lease.term)
    seen, said = task.check_in_words if task else "", ending.text and f"The agent says: {ending.text}"
    if ending.how is How.DONE:
        _tell_end(plan, Kind.FINISHED, key, "finished", decision.words if plan.verdict.owed else "", f"{seen} {said}")
    else:
        end = plan.policy_state.run or plan.policy_state.clean_end
        who = end.successor if end and end.term == holder.lease.term else plan.who
        _tell_end(plan, Kind.RELEASED, key, f"{who} gave up", decision.words, f"{seen} {said}")


def _tell_end(plan: Plan, kind: Kind, key: str, headline: str, then: str, quote: str) -> None:
    plan.remember(key)
    reason = plan.reason
    task, priority = plan.tasks.current, Priority.NORMAL
    is_lost = task is not None and task.origin is Origin.UNKNOWN and task.runs and not plan.evidence.workload.tasks
    if task and is_lost and f"lost:{task.id}" not in plan.policy_state.told:
        plan.remember(f"lost:{task.id}")
        # Only this watcher knows, so no other's alert stands for it.
        key, headline, reason = f"{key}:lost", f"the task was lost ({headline})", f"{_LOST} {reason}"
        priority = Priority.URGENT
    plan.tell(kind, key, headline, reason, then, quote=quote, priority=priority)


def _of_launches(plan: Plan, decision: LaunchDecision) -> None:
    policy_state, incident = plan.policy_state, plan.policy_state.incidents.get(Kind.GONE)
    failure = policy_state.failures[-1] if policy_state.failures else None
    # A successor that cannot even start needs mending, whether or not the next one takes over.
    broken = failure and failure.needs_mending and incident and f"{failure.successor}:{incident.key}"
    reason, key = f"Successor {failure}." if failure else plan.reason, obstacle_key(plan, decision)
    quote = failure.error if failure else ""
    if decision.is_resting and is_told_elsewhere(plan, decision):
        return
    if decision.obstacle not in (None, "fault") and decision.my_turn and key not in policy_state.told:
        plan.remember(key)
        plan.remember(broken or key)
        plan.tell(Kind.EXHAUSTED, key, "no successor can be launched", reason, decision.words, quote=quote)
    if failure and broken and plan.verdict.state is State.GONE and broken not in policy_state.told:
        plan.remember(broken)
        headline = f"successor {failure.successor} failed"
        plan.tell(Kind.LAUNCH_FAILED, broken, headline, reason, decision.words, quote=quote)


def _of_intruders(plan: Plan, holder: Holder) -> None:
    agent, rival = holder.lease.agent, plan.evidence.situation.rival
    if not holder.trusted and holder.is_live(plan.now):
        reason = f"{agent} joined after this machine was set up, so what it writes is withheld from every successor."
        next_step = (
            "If it is yours, check that `marvin-watch trust` shows the same key for it on both machines, "
            f"and run `marvin-watch trust {agent}`."
        )
        once(plan, Kind.UNTRUSTED, holder.lease.term, f"an unknown agent, {agent}, has taken charge", reason, next_step)
    if rival and plan.verdict.state is State.CONTESTED:
        next_step = contested_next(plan, rival.agent)
        key = f"contested:{holder.lease.term}:{rival.agent}"
        plan.wake(room_at := _room_at(plan, Kind.CONTESTED))
        if key not in plan.policy_state.told and plan.due(room_at):
            plan.remember(key)
            # A contest can end and come again within one term, but only after a quiet window.
            # Watchers may first see it by different records, so the half windows on either side mean the same.
            half = 2 * rival.signed // plan.settings.watch.quiet_after
            key, also = f"{key}:{half}", (f"{key}:{half - 1}", f"{key}:{half + 1}")
            headline = "two agents may be in charge"
            _tell(plan, Kind.CONTESTED, key, headline, plan.reason, next_step, also=also)
    elif not rival:
        plan.forget("contested:")


def _of_problems(plan: Plan) -> None:
    """A problem has to last: a page can arrive before its author's key does."""
    policy_state, watch = plan.policy_state, plan.settings.watch
    policy_state.problems = {each: policy_state.problems.get(each, plan.now) for each in plan.evidence.problems}
    lasts = max(min(watch.sync_delay, watch.settle), MOMENT)
    room_at = _room_at(plan, Kind.TAMPERED)
    untold = {each: max(since + lasts, room_at) for each, since in policy_state.problems.items() if since is not None}
    plan.wake(*untold.values())
    if ripe := [problem for problem, at in untold.items() if plan.due(at)]:
        policy_state.problems = policy_state.problems | dict.fromkeys(ripe)
        more = f"; and {len(ripe) - _PROBLEMS_NAMED} more" if len(ripe) > _PROBLEMS_NAMED else ""
        reason = "; ".join(ripe[:_PROBLEMS_NAMED]) + more + "."
        next_step = (
            "No agent is shown that text. Check who can write to the shared folder. A damaged brief is mended "
            "when its author writes it again."
        )
        _tell(plan, Kind.TAMPERED, f"tampered:{plan.now}", "a record was tampered with or damaged", reason, next_step)


def once(plan: Plan, kind: Kind, key: str, headline: str, reason: str, then: str, at: int = 0, **more: Any) -> bool:
    """Say it when `at` has come and there is room. True once it has been said."""
    key, at = f"{kind}:{key}", max(at, _room_at(plan, kind))
    if key not in plan.policy_state.told:
        plan.wake(at)
        if plan.due(at):
            plan.remember(key)
            _tell(plan, kind, key, headline, reason, then, **more)
    return key in plan.policy_state.told


def _room_at(plan: Plan, kind: Kind) -> int:
    recent = plan.policy_state.recent.get(kind, ())
    return recent[0] + plan.settings.alerts.remind_every if len(recent) >= _MOST_OF_A_KIND else 0


def _tell(plan: Plan, kind: Kind, key: str, headline: str, reason: str, then: str, **more: Any) -> None:
    recent = plan.policy_state.recent
    plan.policy_state.recent = recent | {kind: (*recent.get(kind, ()), plan.now)[-_MOST_OF_A_KIND:]}
    plan.tell(kind, key, headline, reason, then, **more)


# Waiting for the human: at a prompt on the holder's screen, or by its brief.


def follow_waiting(plan: Plan) -> None:
    if plan.verdict.state is State.BLIND or not (holder := plan.holder):
        return
    _beat(plan, holder)
    _follow_prompt(plan, holder)
    _follow_brief(plan)


def wait_in(evidence: Evidence, policy_state: PolicyState, now: int) -> Wait | None:
    """What the human is asked. An open prompt comes before the brief."""
    if wait := at_prompt(evidence, now):
        return wait
    if (task := evidence.tasks.open) and task.question:
        return Wait(task.turn_at, task.question)
    asked = _asked(evidence, policy_state.asked, evidence.situation.page_at or now)
    return Wait(asked.since, one_line(masked(_section(evidence)[:_LONGEST_READ]), _LONGEST_QUESTION)) if asked else None


def _beat(plan: Plan, holder: Holder) -> None:
    """So that every watcher hears a holder that can call no hook, and learns when its wait is over."""
    screen, watch = plan.evidence.screen, plan.settings.watch
    if not screen or plan.evidence.dry_run or holder.lease.starting or holder.lease.released:
        return
    if plan.peers and screen.lives and holder.live_until < plan.verdict.vouched_until and not plan.settling:
        plan.wake(beat_at := holder.heard + watch.quiet_after // 2)
        if plan.due(beat_at):
            plan.actions.append(BeatForHolder(notes.Note()))
    note = notes.waiting(screen.prompt.since) if screen.prompt else notes.Note()
    is_news = holder.lease.note.waiting_since != note.waiting_since
    # After a sleep, the term of a successor may be on its way here.
    if not (screen.prompt or is_news) or not (holder.is_live(plan.now) or (screen.prompt and not plan.settling)):
        return
    pace = beat_interval(plan.settings.rules) if is_news else watch.quiet_after // 6
    beat_at = max(holder.heard + pace, holder.excused_until - watch.quiet_after)  # A beat would cut an excuse short.
    plan.wake(beat_at)
    if plan.due(beat_at):
        plan.actions.append(BeatForHolder(note))


def _follow_prompt(plan: Plan, holder: Holder) -> None:
    wait, incident = at_prompt(plan.evidence, plan.now), plan.policy_state.incidents.get(Kind.WAITING)
    is_here = plan.evidence.screen is not None
    note = notes.waiting(wait.since) if wait and is_here else holder.lease.note
    key = wait and f"{Kind.WAITING}:{holder.lease.term}:{note.waiting_since}"  # Alike on every machine.
    if incident and incident.key != key:
        incidents.end_quietly(plan, Kind.WAITING, "the question is no longer open")
    if not wait or not key or plan.policy_state.paused or plan.settling:
        return
    watch = plan.settings.watch
    # Only the holder's own machine has the question, so it speaks first.
    alert_at = wait.since + watch.grace + (0 if is_here else (len(plan.peers) + 2) * watch.sync_delay)
    plan.wake(alert_at)
    if plan.due(alert_at):
        incidents.stand(plan, Kind.WAITING, key, _headline(plan), PROMPT_NEXT, wait.question)


def _follow_brief(plan: Plan) -> None:
    policy_state, page = plan.policy_state, plan.evidence.situation.page
    if not page or not page.brief:  # A page that is withheld for a while has not been answered.
        return
    asked = policy_state.asked = _asked(plan.evidence, policy_state.asked, plan.evidence.situation.page_at or plan.now)
    if asked and not asked.told and not policy_state.paused and not plan.settling:
        reason = f"Its brief has had a question for you for {format_duration(plan.now - asked.since)}."
        at = asked.since + plan.settings.watch.grace
        if once(plan, Kind.QUESTION, asked.key, _headline(plan), reason, QUESTION_NEXT, at):
            policy_state.asked = Asked(asked.lines, asked.since, asked.key, told=True)


def _asked(evidence: Evidence, before: Asked | None, written: int) -> Asked | None:
    """A question is new if the section has gained a line. One that a successor inherits is not."""
    said = (" ".join(line.lower().split()) for line in _section(evidence).splitlines()[-_LINES_WEIGHED:])
    lines = tuple(checksum(line) for line in said if line.strip(" .-*()") not in _NO_QUESTION)
    if not lines or not (page := evidence.situation.page):
        return None
    if before and set(lines) <= set(before.lines):
        return Asked(lines, before.since, before.key, before.told)
    # Rewording it again and again must not put the alert off.
    return Asked(lines, before.since if before and not before.told else written, str(page.claimed_date))


def _section(evidence: Evidence) -> str:
    page = evidence.situation.page
    return page.brief.waiting_on_human if page and page.brief else ""


def _headline(plan: Plan) -> str:
    return f"{plan.who} is waiting for you"
