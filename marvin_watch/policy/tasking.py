"""What the watcher does with the tasks: it judges how a run left one, and hands on what waits for a successor."""

from marvin_watch.base.text import one_line
from marvin_watch.base.times import SECOND
from marvin_watch.memory.ending import How
from marvin_watch.memory.tasks import Task, TaskState, Turn, question_in, with_id
from marvin_watch.policy import spending
from marvin_watch.policy.plan import HAND_ON_TOKEN, HandOn, Plan
from marvin_watch.policy.verdict import State, ended_as

# The hook that ends a turn delivers what is unheard just after it has noted that end.
_TIME_TO_HEAR = 3 * SECOND


def follow(plan: Plan) -> None:
    if plan.verdict.state is State.BLIND or plan.evidence.dry_run:
        return
    _follow_run(plan)
    if plan.settling or plan.policy_state.paused or not _has_successors(plan):
        return
    _follow_message(plan)
    queued = plan.tasks.in_state(TaskState.QUEUED)
    if queued and not _obstacle_to_queue(plan):
        _hand(plan, queued[0], "is next in the queue")
    _free_the_lease(plan)


def queue_waits_for(plan: Plan) -> str | None:
    """None if no task is queued."""
    if not plan.tasks.in_state(TaskState.QUEUED):
        return None
    if not _has_successors(plan):
        return "The queue waits for a successor to be set up: `marvin-watch init` asks for one."
    if not plan.due(max(plan.evidence.pause, plan.policy_state.pause, key=lambda pause: pause.set_at).until):
        return "The queue waits for the pause to end: `marvin-watch unpause` ends it."
    return f"The queue waits for {_obstacle_to_queue(plan) or 'the watcher to start its first task.'}"


def _obstacle_to_queue(plan: Plan) -> str | None:
    holder = plan.holder
    if task := plan.tasks.in_the_way():
        drop = f"`marvin-watch queue --drop {task.id}`"
        if task.state is TaskState.PARKED:
            return f"task {task.id}, which is parked. Run `marvin-watch hand-over`, or {drop}."
        if task.state is TaskState.STUCK:
            return f"task {task.id}, which is stuck and left uncommitted changes. See to them, and run {drop}."
        return f"task {task.id}, which is open."
    last_queued = plan.tasks.in_state(TaskState.QUEUED)[-1].since
    if holder and ended_as(holder, How.UNDONE) and last_queued < (holder.lease.released_at or 0):
        return "your word, since nothing is launched after an undo. `marvin-watch hand-over` starts it now."
    if plan.evidence.human_is_here:
        return "your own session here to end. `marvin-watch hand-over` starts it now."
    if plan.policy_state.run:
        return "the last successor to end."
    if plan.verdict.state is State.CONTESTED or (holder and holder.is_live(plan.now)):
        return "the agent in charge to step down. `marvin-watch hand-over` starts it now."
    return "the fleet's work, which comes first." if plan.verdict.owed and plan.evidence.has_fleet else None


def _has_successors(plan: Plan) -> bool:
    return bool(plan.settings.successor) and spending.allows_launches(plan)


def _follow_run(plan: Plan) -> None:
    """A run that ends well and leaves no steps has finished its task. One that got nowhere leaves it stuck.

    So does one that ends without `done` where there is a check, since only `done` runs that.
    """
    task, run, end = plan.tasks.open, plan.policy_state.run, plan.policy_state.clean_end
    if not task or task.turn is not Turn.ON_RUN:
        return
    if run and run.term == task.term and run.spawned:
        task = task._replace(runs=with_id(task.runs, run.id))
        plan.tasks = plan.tasks.with_changed(task)
    if not end or end.term != task.term or (plan.evidence.has_fleet and plan.evidence.workload.unfinished):
        return
    if end.progress and (end.cap or (task.has_steps and not end.is_deaf)):
        return
    successor = plan.settings.successor_named(end.successor)
    is_unchecked = bool(plan.settings.check.command) and (not successor or successor.may_edit)
    if end.progress and not question_in(end.quote) and not is_unchecked:
        _change(plan, task.to(TaskState.FINISHED, plan.now), f"is finished: {end.successor} left no steps")
    else:
        stuck = task.to(TaskState.STUCK, plan.now)._replace(left_uncommitted=end.left_uncommitted)
        _change(plan, stuck, "is stuck, and waits for you")


def _follow_message(plan: Plan) -> None:
    """A message that no agent is there to hear."""
    task, holder = plan.tasks.current, plan.holder
    if not task or not task.told or task.state is TaskState.PARKED or plan.evidence.has_fleet:
        return
    if plan.policy_state.run or plan.verdict.state in (State.GONE, State.STARTING, State.CONTESTED):
        return
    if holder and holder.released is None:
        if task.attended and task.is_at_rest and task.term == holder.lease.term:
            plan.wake(task.turn_at + _TIME_TO_HEAR)
            if not plan.due(task.turn_at + _TIME_TO_HEAR):
                return
        elif plan.verdict.state is not State.IDLE:
            return
    _hand(plan, task, "has a message that no agent is there to hear")


def _hand(plan: Plan, task: Task, why: str) -> None:
    plan.tasks = plan.tasks.with_current(task.handed(plan.now), plan.now)
    plan.log("task", f"Task {task.id} {why}: {one_line(task.text, 80)}", task=task.id, task_state=TaskState.OPEN)


def _change(plan: Plan, task: Task, news: str) -> None:
    plan.tasks = plan.tasks.with_changed(task)
    plan.log("task", f"Task {task.id} {news}.", task=task.id, task_state=task.state)


def _free_the_lease(plan: Plan) -> None:
    """A successor follows a release. Once the task is saved as handed over, we write one if there is none."""
    task, situation = plan.evidence.tasks.open, plan.evidence.situation
    if not task or task.turn is not Turn.HANDED or plan.policy_state.run:
        return
    if holder := situation.holder:
        was_there = bool(situation.local.term) and holder.lease.start <= task.turn_at
        is_ours = situation.local.token == HAND_ON_TOKEN
        if holder.released is not None or (holder.is_live(plan.now) and not (was_there or is_ours)):
            return
    plan.actions.append(HandOn(holder.lease.term if holder else ""))
