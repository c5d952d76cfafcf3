"""What hooks say to an agent. Besides the handoff, it holds nothing that another machine wrote but a short name."""

from marvin_watch.base.times import format_duration
from marvin_watch.ferryman.names import shown
from marvin_watch.hooks.lease_view import LeaseView

FREE = (
    "marvin-watch: no agent is in charge of this project. Only if you were asked to lead the work, "
    "run `marvin-watch take`, then `marvin-watch resume` for the handoff. From then on, after each step, "
    'order or decision, run `marvin-watch brief --in-flight "..." --next "..."`, since you can die without warning. '
    "Exit code 3 means that someone else is in charge: stop issuing orders. When all is finished, run "
    '`marvin-watch done --summary "..."`.'
)
NOT_FOLLOWED = (
    "marvin-watch: another session is in charge of this project. Only if the human asks "
    "you to lead in its place, run `marvin-watch take --force`, then `marvin-watch resume` for the handoff."
)
SECOND_RUN = (
    "marvin-watch: another run on this machine signs with the same name and is in charge, whatever that command "
    "printed. Do not issue orders. Only if the human asks you to replace it, run `marvin-watch take --force`."
)
RETAKEN = (
    "marvin-watch: nobody took over while you were stopped, so you are in charge again. "
    "`marvin-watch resume` shows what happened meanwhile."
)
RESUMED = (
    "marvin-watch: others worked on this project while you were stopped, and none of them is at work now, so you "
    "are in charge again. Read what they did before you go on."
)
FINISHED = (
    "marvin-watch: another agent finished the work while this session was stopped, so it does not carry on. "
    "`marvin-watch report` says what was done. Start your next task with `marvin-watch run`."
)
CALLED_OFF = (
    "marvin-watch: this work was stopped by hand, undone or followed by another task, so this session does "
    "not carry on by itself. `marvin-watch report` says where the work stands."
)
NOT_WATCHED = (
    "marvin-watch: another agent is at work in this project, so this session is not watched, and no successor would "
    "carry on its work."
)
HANDOFF = (
    "marvin-watch: you are in charge of this project, and this is its handoff. Keep the brief current with "
    "`marvin-watch brief`. `marvin-watch resume` prints more of it."
)


def replaced(lease_view: LeaseView, now: int, own_name: str) -> str:
    name = lease_view.lease.agent
    if lease_view.is_free(now):
        since, remedy = "Nobody is in charge now", "`marvin-watch take`"
    else:
        since = f"{'Another run of ' if name == own_name else ''}{shown(name)} is in charge now"
        remedy = "`marvin-watch take --force`"
    return (
        f"marvin-watch: you were replaced as the agent in charge. {since}. Stop issuing orders. Other work is fine, "
        "but for edits where a successor is at work. "
        f"Only if the human asks you to take charge again, run {remedy}, then `marvin-watch resume`."
    )


def keep_out(successor: str) -> str:
    return (
        f"marvin-watch: you were replaced as the agent in charge, and the successor {shown(successor)} is at work "
        "in this working tree, so this call, which would change it, was not run. You may read, and work elsewhere. "
        "Do not look for another way to edit. Tell the human, who can wait for it, end it with `marvin-watch stop`, or "
        "continue its session with `marvin-watch take-back`, in a terminal."
    )


def running_low(what: list[str]) -> str:
    return (
        f"marvin-watch: you have used 90% of your {' and '.join(what)}, and may soon be cut off. Bring the brief up to "
        'date now, then carry on: `marvin-watch brief --in-flight "..." --next "..."`.'
    )


def behind(age: int) -> str:
    return (
        f"marvin-watch: you have worked for {format_duration(age)} without updating the brief, and a successor "
        'would know none of it. Record what changed: `marvin-watch brief --in-flight "..." --next "..."`.'
    )
