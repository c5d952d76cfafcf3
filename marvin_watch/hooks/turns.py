"""What a session's hook means for its task. Pure."""

from marvin_watch.agents.dialect import HookEvent
from marvin_watch.base.text import one_line
from marvin_watch.hooks.binding import HookInput
from marvin_watch.memory.tasks import Origin, Task, Tasks, TaskState, Turn, question_in, title_of
from marvin_watch.memory.terms import Term

_LONGEST_ERROR = 300


def while_holding(hook_input: HookInput, term: Term, *, held_back: bool) -> Tasks:
    """For the session that holds the lease, or takes it now. `held_back`: we keep its turn from ending."""
    payload, tasks, now = hook_input.payload, hook_input.tasks, hook_input.now
    sessions = (payload.session, *term.earlier)
    if payload.typed is not None:
        tasks = tasks.prompted(title_of(payload.typed), sessions, now)
    elif payload.moment in (HookEvent.PROMPT, HookEvent.BEFORE_TOOL, HookEvent.AFTER_TOOL):
        tasks = _at_work(tasks, sessions, now)
    task = tasks.current
    if not task or task.session not in sessions:
        return tasks

    task = task._replace(attended=term.agent.attended, restarts=term.agent.restarts)
    if hook_input.processes.planning and task.spoke == task.began:
        task = task._replace(planning=True)
    if payload.planning is not None:
        task = task._replace(planning=payload.planning)
    if payload.auto_resume and task.state is TaskState.STUCK:
        task = task.to(TaskState.OPEN, now).working(now)
    if payload.moment is HookEvent.INTERRUPT and task.turn is Turn.WORKING:
        task = task.at_turn(Turn.INTERRUPTED, now)
    elif payload.moment is HookEvent.FAILURE:
        task = task._replace(error=error_in(payload.output or payload.why))
    elif payload.moment is HookEvent.STOP and not held_back and task.turn is not Turn.INTERRUPTED:
        task = _turn_ended(task.working(now), hook_input)
    return tasks.with_changed(task)


def after_death(hook_input: HookInput, term: Term) -> Tasks:
    """Its term ended at a limit or an error. If the human then leaves by hand, nothing is launched after all."""
    payload, tasks = hook_input.payload, hook_input.tasks
    if payload.moment is HookEvent.END and payload.by_hand and term.agent.attended:
        return tasks.left_by(term.id, hook_input.now)
    return tasks


def error_in(message: str) -> str:
    return one_line(title_of(message), _LONGEST_ERROR)


def _at_work(tasks: Tasks, sessions: tuple[str, ...], now: int) -> Tasks:
    """A session that ran `take` in mid-turn had its prompt before we followed it. The notes will give the words."""
    task = tasks.current
    if task and task.session in sessions and task.term == tasks.seen.term:
        return tasks.with_changed(task.working(now))
    if not task or not (task.is_open or (task.session in sessions and not task.is_done)):
        tasks = tasks.with_opened("", Origin.PROMPT, now, began=task.since if task else 0)
        task = tasks.all[-1]
    task = task.to(TaskState.OPEN, now).at_turn(Turn.WORKING, now)
    return tasks.with_changed(task._replace(session=sessions[0], term=tasks.seen.term))


def _turn_ended(task: Task, hook_input: HookInput) -> Task:
    payload = hook_input.payload
    if not task.attended:  # Nobody would answer, and its exit says the rest.
        return task.turn_ended(hook_input.now, question="", todos=0, background=False)
    question = question_in(payload.reply or hook_input.last_reply)
    return task.turn_ended(
        hook_input.now, question=question, todos=hook_input.open_todos, background=payload.background
    )
