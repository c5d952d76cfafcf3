"""The handoff's account of the work, read from the channel and not from the brief."""

import heapq
import re
from collections.abc import Iterator, Sequence

from marvin_watch.base.text import count, one_line
from marvin_watch.base.times import format_duration
from marvin_watch.ferryman.marvin_records import Brief
from marvin_watch.ferryman.names import shown
from marvin_watch.ferryman.summaries import FINISHED, Summary, TaskState
from marvin_watch.handoff.fit import Block, Need
from marvin_watch.memory.survey import Survey

# What waits for the orchestrator comes first, so that it is cut last.
_URGENCY = [
    TaskState.AWAITING_REVIEW,
    TaskState.STALE,
    TaskState.CHANGES_REQUESTED,
    TaskState.CLAIMED,
    TaskState.OFFERED,
    TaskState.OPEN,
]
_LONGEST_LIST = 30

Tasks = dict[str, tuple[TaskState, Summary]]


def states(survey: Survey) -> Tasks:
    """Every task, the oldest first."""
    tasks = sorted(survey.fleet.of("tasks"), key=lambda task: (task[1].created_at, task[0]))
    return {name: (task.standing.state(survey.now), task) for name, task in tasks if task.standing}


def blocks(survey: Survey) -> Iterator[Block]:
    tasks = states(survey)
    unfinished = [name for name, (state, _) in tasks.items() if state not in FINISHED]
    unfinished.sort(key=lambda name: (not tasks[name][1].verified, _URGENCY.index(tasks[name][0])))
    tally = f"{count(len(tasks), 'task')}, {len(unfinished):,} unfinished."
    if unfinished:
        where = one_line(str(survey.project.channel / "tasks"), 300)
        tally += f" The most urgent first, as id (state, worker): title. Each has a folder in {where}."
    lines = "\n".join(_task_line(name, *tasks[name], survey.now) for name in unfinished)
    yield Block("## Work in flight, read from the channel", f"{tally}\n\n{lines}".strip(), Need.CONTEXT)

    page, arrived = survey.situation.page, survey.situation.page_at
    if page and page.brief and arrived is not None:
        # The earlier of the two, so that a writer's fast clock hides nothing.
        if events := _since(survey, min(page.brief.updated_at, arrived)):
            yield Block("## Since the brief was written", events, Need.CONTEXT)
        if gaps := _disagreements(page.brief, tasks, unfinished):
            yield Block("## Where the brief and the channel disagree", gaps, Need.CONTEXT)
    if faults := survey.fleet.problems():
        yield Block("## Records that do not count", bullets(faults), Need.OLD_PAGES)


def bullets(items: Sequence[object]) -> str:
    return _listed([f"- {item}" for item in items[:_LONGEST_LIST]], len(items), "\n")


def _task_line(name: str, state: TaskState, task: Summary, now: int) -> str:
    assert task.standing
    holder = f", {task.standing.holder}" if task.standing.holder else ""
    silent = f", silent for {format_duration(now - task.standing.since)}" if state is TaskState.STALE else ""
    why = "its signer is not trusted" if task.verified else "the order does not verify and no worker will act on it"
    title = f'"{task.text}"' if task.text is not None else f"title withheld, {why}"
    return f"- {shown(name)} ({state}{holder}{silent}): {title}"


def _since(survey: Survey, written: int) -> str:
    events = [
        (act.at, key, act, entry.summary.text)
        for key, entry in survey.fleet.entries.items()
        for act in entry.summary.acts
        if act.at > written
    ]
    lines = []
    for at, key, act, text in heapq.nlargest(_LONGEST_LIST, events, key=lambda event: event[:3]):
        about = f" on {shown(key.removeprefix('tasks/'))}" if key.startswith("tasks/") else ""
        if act.kind == "message":
            about = f' "{text}"' if text else " (text withheld)"
        lines.append(f"- {format_duration(survey.now - at)} ago: {act.kind} by {shown(act.actor)}{about}")
    return _listed(lines, len(events), "\n")


def _disagreements(brief: Brief, tasks: Tasks, unfinished: list[str]) -> str:
    anywhere, in_flight = _words("\n".join(brief.sections().values())), _words(brief.in_flight)
    unnamed = [shown(name) for name in unfinished if tasks[name][1].verified and not _is_named(name, anywhere)]
    finished = [
        f"{shown(name)} ({state})"
        for name, (state, _) in tasks.items()
        if state in FINISHED and _is_named(name, in_flight)
    ]
    found = {"Called in flight, but finished": finished, "Unfinished, and never named in the brief": unnamed}
    return "\n".join(
        f"- {label}: {_listed(names[:_LONGEST_LIST], len(names), ', ')}" for label, names in found.items() if names
    )


def _words(text: str) -> set[str]:
    return {word.strip(".-") for word in re.findall(r"[a-z0-9._-]+", text.lower())}


def _is_named(task: str, words: set[str]) -> bool:
    """People write t-05 for t-05-export, so an id also goes by its part up to the first number."""
    short = re.match(r"[a-z._-]+\d+(?=-\D)", task.lower())
    return task.lower() in words or (short is not None and short[0] in words)


def _listed(items: list[str], total: int, separator: str) -> str:
    more = [f"[… {total - len(items):,} more cut]"] if total > len(items) else []
    return separator.join(items + more)
