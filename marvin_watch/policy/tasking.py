"""What the watcher does with the tasks."""

from marvin_watch.memory.tasks import TaskState
from marvin_watch.policy.plan import Plan


def queue_waits_for(plan: Plan) -> str | None:
    """None if no task is queued."""
    tasks = plan.evidence.tasks
    if not tasks.in_state(TaskState.QUEUED):
        return None
    if task := tasks.in_the_way():
        return f"The queue waits for task {task.id}, which is {task.state}."
    return "The queue waits for a watcher."
