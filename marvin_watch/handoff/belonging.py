"""What belongs to which task: its notes, its messages, and the working tree as it was when the task began."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from marvin_watch.base.errors import MarvinError
from marvin_watch.base.shapes import rebuilt
from marvin_watch.base.times import SECOND
from marvin_watch.handoff.worktree import Start, start_of
from marvin_watch.memory.messages import Message
from marvin_watch.memory.session_notes import TELL, Notes, Prompt, Source, as_document, in_order, notes_from
from marvin_watch.memory.tasks import Origin, Task, Tasks
from marvin_watch.project import home
from marvin_watch.project.home import Home
from marvin_watch.project.locate import Project
from marvin_watch.system.files import make_folder, remove_file

_HOOKS_DELAY = 10 * SECOND  # A transcript dates a prompt before the hook that opens its task.


def is_the_humans(task: Task | None) -> bool:
    """We saw the human give it. Any other is known only from a brief or a death, some time after it began."""
    return task is not None and task.origin in (Origin.PROMPT, Origin.QUEUE, Origin.TELL)


def given_objective(task: Task | None) -> Prompt | None:
    """Of a task that no session began."""
    if not task or task.is_done or task.origin not in (Origin.QUEUE, Origin.TELL):
        return None
    return Prompt(task.began, task.text)


def for_current(notes: Notes, tasks: Tasks, where: Home, term_began: int) -> Notes:
    """`notes` are those that were kept last, which may be another task's."""
    task = tasks.current
    if task is None or task.id == notes.task:
        return notes
    with suppress(MarvinError, OSError):
        if shelved := home.load(_file(where, task.id, "notes"), notes_from, remedy=""):
            return shelved
    if objective := given_objective(task):
        return Notes(objective, finished=task.began - 1, task=task.id)

    source = notes.source._replace(read=0, heard=0) if notes.source.term_began == term_began else Source()
    if not is_the_humans(task):
        earlier = tasks.by_id(notes.task)
        if earlier and not earlier.is_done:
            notes = notes.after(min(earlier.since, task.began))._replace(source=source)
        return notes._replace(task=task.id)
    spoke = max((prompt.at for prompt in notes.words), default=0)
    return Notes(
        finished=max(notes.finished, min(spoke, task.began - 1)),
        afresh=max(task.began - _HOOKS_DELAY, 0) if task.text else 0,  # A resumed session has older prompts.
        source=source if source.session == task.session else Source(),
        task=task.id,
    )


def messages_of(id: int, tasks: Tasks, said: Sequence[Message]) -> list[Message]:
    task = tasks.by_id(id)
    if task is None or not is_the_humans(task):
        return list(said)
    others = {message for each in tasks.all if each.id != id for message in each.messages}
    return [each for each in said if each.id in task.messages or (each.at >= task.began and each.id not in others)]


def with_messages(notes: Notes, said: Sequence[Message]) -> Notes:
    asked = {remark.at: remark.text for remark in notes.told}
    known = {prompt.at for prompt in notes.prompts if prompt.kind == TELL}
    told = [Prompt(each.at, each.text, TELL, asked.get(each.at, "")) for each in said if each.at not in known]
    # The one that began the task is its objective.
    told = [each for each in told if not notes.objective or each.text != notes.objective.text]
    return notes._replace(prompts=tuple(in_order((*notes.prompts, *told))))


def shelve(notes: Notes, where: Home) -> None:
    """Until their task is taken up again."""
    make_folder(where.of_tasks)
    home.save(_file(where, notes.task, "notes"), as_document(notes))


def tidy(where: Home, tasks: Tasks, in_use: int, *, keep_notes: bool) -> None:
    """Nothing stays of a task that is done or dropped. `in_use` is the task whose notes are not on the shelf."""
    ids = [task.id for task in tasks.all if not task.is_done]
    wanted = {_file(where, id, "tree") for id in (0, *ids)}
    wanted |= {_file(where, id, "notes") for id in ids if keep_notes and id != in_use}
    for file in set(where.of_tasks.glob("*.json")) - wanted:
        remove_file(file)


def saved_start(where: Home, task: int, folder: Path, began: int) -> Start | None:
    def build(document: dict[str, Any]) -> Start:
        return rebuilt(Start, document, marks=dict(document["marks"]))

    for id in (task, 0):  # A task that began with a brief was worked on before it had an id.
        with suppress(MarvinError, OSError):
            start = home.load(_file(where, id, "tree"), build, remedy="")
            if start and (start.at, start.folder) == (began, str(folder)):
                return start
    return None


def note_start(project: Project, task: int, folder: Path, began: int) -> None:
    """Once for each task. The hook of its first prompt gets here before the agent has changed anything."""
    if not saved_start(project.home, task, folder, began):
        start = start_of(folder, began, [project.channel])
        # This may be the slower of two looks, which has seen the agent's first edits.
        if start.is_whole or not saved_start(project.home, task, folder, began):
            make_folder(project.home.of_tasks)
            home.save(_file(project.home, task, "tree"), start._asdict())


def _file(where: Home, task: int, what: str) -> Path:
    return where.of_tasks / f"{task}.{what}.json"
