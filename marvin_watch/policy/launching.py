"""Whether to launch a successor, which one and when. Every answer comes with its reason."""

from typing import NamedTuple

from marvin_watch.base.death import Cause
from marvin_watch.base.run_ids import run_id
from marvin_watch.base.times import MINUTE, SECOND, format_duration, format_time, next_within
from marvin_watch.memory.ending import How
from marvin_watch.memory.situation import Holder
from marvin_watch.memory.tasks import Parked, TaskState, Turn
from marvin_watch.policy import spending
from marvin_watch.policy.budget import Rest
from marvin_watch.policy.plan import Plan, StopRun, TakeLease
from marvin_watch.policy.run import stop
from marvin_watch.policy.state import Kind, Run, Stop
from marvin_watch.policy.verdict import State, ended_as, has_next, is_handed
from marvin_watch.project.settings import Successor

_RETRY_SNAPSHOT_AFTER = MINUTE


class LaunchDecision(NamedTuple):
    """What happens next, for an alert."""

    words: str = ""
    obstacle: str | None = None  # Names what holds up a wanted launch; the human hears of each once.
    coming: bool = False  # A launch is under way, or only waits for its time.
    my_turn: bool = True
    until: int | None = None  # When the obstacle goes by itself.
    is_resting: bool = False  # The obstacle is that every successor rests.


def consider(plan: Plan) -> LaunchDecision:
    policy_state, holder = plan.policy_state, plan.holder
    spending.follow(plan)
    if holder and holder.heard_by and holder.is_live(plan.now) and not policy_state.last_ran(holder.lease.term):
        policy_state.failures = ()  # Someone else has taken over.
    if plan.verdict.state is State.STARTING:
        return LaunchDecision("Waiting for the successor to confirm that it is at work.", coming=True)
    if plan.tasks.open and not plan.evidence.tasks.open:  # It is saved before anything is launched for it.
        return LaunchDecision(f"Task {plan.tasks.open.id} goes to a successor now.", coming=True)
    if holder is None or plan.verdict.state not in (State.GONE, State.IDLE, State.RELEASED):
        policy_state.wanted = None
        return LaunchDecision()
    if unwanted := _why_unwanted(plan, holder):
        policy_state.wanted = None
        return LaunchDecision(unwanted)

    if not policy_state.wanted or policy_state.wanted[0] != holder.silence:
        policy_state.wanted = (holder.silence, plan.now)
    ready_at = _ready_at(plan, holder, policy_state.wanted[1])
    ready, blocked = plan.due(ready_at), _obstacle(plan, holder)
    hold_up = plan.arbiter.hold_up(holder, policy_state.wanted[1]) if plan.arbiter and not blocked else None
    if hold_up and hold_up.obstacle:
        blocked = hold_up
    plan.wake(ready_at, blocked and blocked.until)
    if blocked:
        return blocked._replace(my_turn=ready)
    successor = _choose(plan)
    fault = plan.evidence.no_snapshot if successor.may_edit else None
    if fault and fault.uncommitted and not plan.due(fault.at + _RETRY_SNAPSHOT_AFTER):
        plan.wake(fault.at + _RETRY_SNAPSHOT_AFTER)
        words = f"No successor is launched until your uncommitted work has a snapshot, which failed: {fault.why}."
        return LaunchDecision(f"{words} It is tried again every minute.", "snapshot", my_turn=ready)
    if not ready:
        before = plan.evidence.situation.predecessor
        unless = f"{before.agent} is heard again or " if before else ""
        wait = format_duration(ready_at - plan.now)
        words = f"Launching {successor.name} in {wait}, unless {unless}you run `marvin-watch pause`."
        if is_by_hand(holder):
            words += " If the work is finished, run `marvin-watch done`."
        return LaunchDecision(words, coming=True, my_turn=False)
    if policy_state.run and policy_state.run.term is None:  # Seen between two ticks, as it takes the lease.
        return LaunchDecision(f"Launching {policy_state.run.successor}.", coming=True)
    if policy_state.run or plan.evidence.strays:
        _make_way(plan)
        return LaunchDecision("Stopping the last successor, then launching the next.", coming=True)
    if hold_up:
        return hold_up
    _launch(plan, successor, holder)
    no_undo = f" There is no undo: {fault.why}." if fault and not fault.uncommitted else ""
    return LaunchDecision(f"Launching {successor.name}.{no_undo}", coming=True)


def _by_hand(plan: Plan) -> str:
    if plan.peers and not plan.policy_state.alone:
        return "Another machine's watcher may launch one. Check `marvin-watch status` before you start one yourself."
    if plan.evidence.tasks.open and plan.evidence.tasks.open.session and not plan.evidence.has_fleet:
        return "Carry on in its session, or in a new one with `marvin-watch take-back -- COMMAND`."
    return "Start an agent yourself, and have it run `marvin-watch resume` to learn where the work stands."


def why_none_can_start(plan: Plan) -> str | None:
    state = plan.verdict.state
    if not plan.settings.successor:
        return f"No successor is set up{f' on {plan.evidence.me}' if plan.peers else ''}. {_by_hand(plan)}"
    is_asked_for = plan.tasks.open is not None and plan.tasks.open.turn is Turn.HANDED
    if not (state in plan.settings.launch.on or is_asked_for) or not spending.allows_launches(plan):
        return f"The config allows no launch in the state `{state}`; see its [launch] table. {_by_hand(plan)}"
    if plan.policy_state.paused:
        return paused_in_words(plan)
    if plan.settling:
        return "The watcher has not been watching for long, so it first waits for late records."
    return None


def _why_not_this_task(plan: Plan, holder: Holder) -> str | None:
    task, hand_over = plan.evidence.tasks.current, "`marvin-watch hand-over`"
    if is_handed(plan.evidence):
        return None
    if ended_as(holder, How.UNDONE):
        return "After an undo, nothing is launched until you hand a task over or start an agent."
    has_new_work = plan.verdict.owed and not plan.verdict.owed.only_next
    if ended_as(holder, How.GAVE_UP) and not plan.evidence.tasks.open and not has_new_work:
        return "The task waits for you. `marvin-watch tell` and `marvin-watch hand-over` give it to another successor."
    if not task:
        return None
    is_its_own = task.term == holder.lease.term or holder.lease.ended(How.UNBEGUN)
    if task.state is TaskState.PARKED and is_its_own and not (plan.evidence.has_fleet and task.parked is Parked.LEFT):
        return f"Task {task.id} is parked, so nothing is launched. {hand_over} gives it to a successor."
    if task.state is TaskState.STUCK and not plan.evidence.has_fleet and not has_new_work:
        return (
            f"Task {task.id} is stuck, so no other successor is launched for it. "
            f'Answer with `marvin-watch tell "..."`, or try again with {hand_over}. {_by_hand(plan)}'
        )
    if task.is_open and task.attended and task.turn in (Turn.ASKED, Turn.INTERRUPTED) and not holder.lease.death:
        return 'It waits for you. Answer in its terminal, or with `marvin-watch tell "..."`, which starts a successor.'
    return None


def _why_unwanted(plan: Plan, holder: Holder) -> str | None:
    state, task = plan.verdict.state, plan.evidence.tasks.open
    if words := _why_not_this_task(plan, holder):
        return words
    if state is State.IDLE and task and task.attended and task.turn is Turn.ENDED and plan.verdict.next_change:
        if not (plan.settings.successor and State.GONE in plan.settings.launch.on):
            return _by_hand(plan)
        wait = format_duration(plan.verdict.next_change - plan.now)
        return f"A successor starts in {wait}, unless you carry on in its terminal or run `marvin-watch stop`."
    if words := why_none_can_start(plan):
        return words
    if not _allowed(plan):
        return "It was in plan mode, so no successor that can edit is launched. `marvin-watch hand-over` starts one."
    if is_handed(plan.evidence):
        return "The task is being handed to a successor." if state is State.IDLE else None
    if state is State.IDLE and not has_next(plan.evidence):
        return "The brief names no next step, so nothing is launched."
    return _why_not_after_release(plan, holder) if state is State.RELEASED else None


def _why_not_after_release(plan: Plan, holder: Holder) -> str | None:
    if plan.policy_state.run and plan.policy_state.run.let_go:
        return "Waiting for the last successor to end." if plan.verdict.owed else "Nothing is launched."
    if _carries_on(plan, holder):
        return None
    if not plan.verdict.owed:
        return "A successor is launched once there is work for it."
    if not _worth_another_run(plan, holder):
        return f"The last successor left this work as it was, so no other is launched. {_by_hand(plan)}"
    return None


def _allowed(plan: Plan) -> list[Successor]:
    task = plan.evidence.tasks.open
    return [each for each in plan.settings.successor if not (task and task.planning and each.may_edit)]


def paused_in_words(plan: Plan) -> str:
    return f"Launches are paused until {format_time(plan.policy_state.pause.until)}, or `marvin-watch unpause`."


def held_until(plan: Plan, successor: str) -> tuple[int, str] | None:
    """When the config next lets it start, and why not sooner. Its rests are not counted here."""
    launch = plan.settings.launch
    if not spending.allows_launches(plan):
        return None
    at, why = max(
        (spending.launches_free_at(plan), "the launch budget is spent"),
        (spending.frees_at(plan, successor), "the day's cap is reached"),
    )
    if plan.due(at):
        at, why = plan.now, "it is outside the launch hours"
    at = next_within(launch.hours, at)
    return None if plan.due(at) else (at, why)


def is_by_hand(holder: Holder) -> bool:
    return holder.lease.ended(How.BY_HAND)


def _carries_on(plan: Plan, holder: Holder) -> bool:
    """Our last run made progress or was stopped by the human, and left more to do."""
    end = plan.clean_end
    more = plan.verdict.owed or has_next(plan.evidence)
    return bool(more and (ended_as(holder, How.STOPPED) or (end and end.progress)))


def _worth_another_run(plan: Plan, holder: Holder) -> bool:
    """Without this rule, a successor that does nothing and exits 0 would be launched until the budget is spent."""
    term, launched = plan.policy_state.last_run or ("", 0)
    was_a_run = holder.lease.term in (term, *(peer.launched for peer in plan.evidence.peers))
    owed = plan.verdict.owed
    assert owed
    if not was_a_run:
        return owed.newest > launched or holder.began > launched
    return holder.directed >= holder.began or (not owed.only_next and owed.newest > max(launched, holder.began))


def _ready_at(plan: Plan, holder: Holder, wanted: int) -> int:
    watch = plan.settings.watch
    incident = plan.policy_state.incidents.get(Kind.GONE)
    alerted = incident.raised if incident and not incident.recovered else wanted
    ready_at = max(wanted, alerted, plan.policy_state.doubted + max(watch.settle, SECOND))
    if holder.released is not None and not (holder.lease.note.ending or holder.lease.note.hints_at_release):
        # It is known by its dates alone, and the holding that disproves it may be on its way.
        ready_at = max(ready_at, wanted + min(watch.sync_delay, watch.grace))
    if not is_handed(plan.evidence):  # The human has not asked for it, and gets time to say no.
        death, task = holder.lease.death, plan.evidence.tasks.open
        ready_at = max(ready_at, alerted + plan.settings.launch.delay)
        if is_by_hand(holder):
            ready_at = max(ready_at, wanted + watch.grace)
        if death and task and task.attended and (task.error or death.cause is not Cause.CRASHED):
            ready_at = max(ready_at, min(task.spoke, wanted) + watch.grace)  # Its terminal is still open.
    if predecessor := plan.evidence.situation.predecessor:
        ready_at = max(ready_at, predecessor.quiet_at)
    return ready_at if plan.arbiter else ready_at + plan.wait_for_turn()


def _obstacle(plan: Plan, holder: Holder) -> LaunchDecision | None:
    evidence, launch = plan.evidence, plan.settings.launch
    if (page := evidence.situation.page) and page.withheld:
        words = f"No successor is launched, because the last agent's brief is withheld: {page.withheld}."
        return LaunchDecision(words, "withheld")
    if evidence.fault:
        words = f"No successor is launched, because launches cannot be counted: {evidence.fault}"
        return LaunchDecision(words, "fault")
    if plan.policy_state.alone and not launch.when_alone and not (plan.arbiter and plan.arbiter.knows(holder)):
        silent = ", ".join(peer.name for peer in plan.peers)
        words = (
            f"No successor is launched: {evidence.me} hears no other watcher ({silent}), so it may be the one that "
            "is cut off. Check its network and the folder's sync."
        )
        return LaunchDecision(words, "alone")

    resting = {successor.name: _rest(plan, successor) for successor in _allowed(plan)}
    paid = {name: spending.frees_at(plan, name) for name in resting}
    rested = {name: rest.until if rest else 0 for name, rest in resting.items()}
    first = min(resting, key=lambda name: max(paid[name], rested[name]))
    frees_at = spending.launches_free_at(plan)
    allowed_at = max(rested[first], paid[first], frees_at, plan.now)
    if plan.due(at := next_within(launch.hours, allowed_at)):
        return None if _affordable(plan) else _set_aside(plan, first)
    next_try = f"Next try at {format_time(at)}, in {format_duration(at - plan.now)}."
    if plan.due(allowed_at):
        words = f"{next_try} Successors are launched only in the hours {launch.hours}."
        return LaunchDecision(words, "hours", until=at)
    if paid[first] == allowed_at:
        caps = spending.caps_reached(plan, first)
        spent, keys = spending.amounts_in_words(plan, caps), spending.keys_in_words(caps)
        words = f"{next_try} The day's cap is reached ({spent}). To allow more, raise {keys}."
        return LaunchDecision(words, "spent", until=at)
    if frees_at == allowed_at:
        spent = f"{launch.max_per_hour} an hour, {launch.max_per_day} a day"
        words = f"{next_try} The launch budget is spent ({spent}); [launch] in the config sets it."
        return LaunchDecision(words, "budget", until=at)
    causes = ", ".join(f"{name}: {rest.cause}" for name, rest in resting.items() if rest)
    words = (
        f"{next_try} Every successor is resting after a failure ({causes}), and one then starts by itself. "
        "`marvin-watch wake` tries again now."
    )
    return LaunchDecision(words, f"resting {causes}", until=at, is_resting=True)


def _rest(plan: Plan, successor: Successor) -> Rest | None:
    rest = spending.rest_of(plan, successor.name)
    return rest if rest and rest.until > plan.now else None


def _choose(plan: Plan) -> Successor:
    """The first that is not resting; but each gets a try before one that failed gets another."""
    failed = [failure.successor for failure in plan.policy_state.failures if not failure.excused]
    return min(_affordable(plan), key=lambda successor: failed.count(successor.name))


def _affordable(plan: Plan) -> list[Successor]:
    """What our own last run has set aside is free again before the next begins."""
    awake = (successor for successor in _allowed(plan) if not _rest(plan, successor))
    return [each for each in awake if not spending.caps_taken(plan, each.name, plan.policy_state.run)]


def _set_aside(plan: Plan, successor: str) -> LaunchDecision:
    keys = spending.keys_in_words(spending.caps_taken(plan, successor, plan.policy_state.run))
    words = (
        "All that is left of the day's dollars is set aside for your other successors that are at work. One starts "
        f"here as soon as they leave some. To allow more, raise {keys}."
    )
    return LaunchDecision(words, "set aside")


def _make_way(plan: Plan) -> None:
    run = plan.policy_state.run
    if run and not run.stopping and run.last_note is None and not run.let_go:
        plan.policy_state.run = stop(plan, run, Stop.SILENT)
        plan.actions.append(StopRun(run.id))
    if not plan.evidence.dry_run:
        plan.actions += map(StopRun, plan.evidence.strays)


def _launch(plan: Plan, successor: Successor, holder: Holder) -> None:
    agent = successor.agent or plan.evidence.me
    if plan.evidence.dry_run:
        if (key := f"rehearsed:{holder.silence}") not in plan.policy_state.told:
            plan.remember(key)
            plan.log("launch", f"Would launch {successor.name} as {agent}.", successor=successor.name, agent=agent)
        return
    if plan.arbiter and not plan.arbiter.has_won(holder, agent):
        return
    name, before = run_id(plan.now, successor.name), plan.policy_state.night
    # Whoever gives a new task after the last run has ended has had the work.
    is_new_work = plan.tasks.open is not None and plan.tasks.open.given > holder.lease.written_at
    night = before.name if before and before.term == holder.lease.term and not is_new_work else name
    plan.policy_state.run = run = Run(successor.name, agent, plan.now, name, plan.fresh_token, night=night)
    spending.reserve(plan, run)
    # Its start waits for the lease to travel, and its confirmation has to travel too.
    travel = 4 * plan.settings.watch.sync_delay if plan.peers else 0
    plan.actions.append(TakeLease(run, plan.settings.launch.confirm_within + travel))
