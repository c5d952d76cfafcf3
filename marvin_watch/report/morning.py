"""The morning report: the outcome, what waits on the human, and each run."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from marvin_watch.base.errors import MarvinError
from marvin_watch.base.run_ids import is_run_id, launch_of
from marvin_watch.base.secrets import masked, masked_data
from marvin_watch.base.text import count, one_line, plain
from marvin_watch.base.usage import Spent, sum_of
from marvin_watch.ferryman.timestamps import render
from marvin_watch.memory.ending import How
from marvin_watch.memory.tasks import Task, TaskState
from marvin_watch.policy.verdict import State, summary_of
from marvin_watch.report.history import Timeline
from marvin_watch.report.status import Status, rfc_3339
from marvin_watch.snapshots.store import Store
from marvin_watch.successors.logs import LogReader
from marvin_watch.successors.run_folder import RunFolder
from marvin_watch.successors.work import is_mild, tree_work, warnings_of, work_of

_OF_A_KIND, _LONGEST = 10, 2_000
# What an `ended` event may know. Older ones know less.
_KEPT = (
    *("successor", "run", "started", "cause", "exit_code", "confirmed", "finished", "progress", "text", "log"),
    *("commits", "commit_count", "files_changed", "file_count", "last_reply", "denied", "dollars", "tokens"),
    "warnings",
)
_AT_WORK = (State.ALIVE, State.LATE, State.STARTING)

Json = dict[str, Any]


def report(status: Status, past: Timeline) -> Json:
    now, holder, page = status.as_json(), status.evidence.situation.holder, status.evidence.situation.page
    summary = summary_of(holder) if holder else None
    ended = status.evidence.tasks.ended_in(holder.lease.term) if holder else None
    brief = page.brief if page else None
    runs = [_run(event, render(at)) for at, event in past.events if event["event"] == "ended"]
    runs += _unended(status, {run["run"] for run in runs})
    needs = [{"kind": kind, "text": _words(text)} for kind, text in _needs(status)]
    undone = _is_undone(status)
    warnings = _warnings(status, runs)
    warned = any(not (is_mild(each) or each["undone"]) for each in warnings)
    mood, outcome = _outcome(status, summary is not None, undone, warned, {need["kind"] for need in needs})
    if mood in ("well", "quiet") and not all(map(is_mild, warnings)) and not undone:
        mood = "attention"
    return {
        "project": status.name,
        "outcome": outcome,
        "mood": mood,
        "finished": summary is not None,
        "undone": undone,
        "check": ended.check_in_words if ended else None,
        "summary": summary and _words(summary),
        "objective": _words(brief.objective) if brief else None,
        "next": _words(brief.next) if brief else None,
        "tasks": [task_as_json(task) for task in status.evidence.tasks.all],
        "waiting": now["waiting"],
        "needs_you": needs,
        "warnings": warnings,
        "unacknowledged": any(
            each.ack_key not in status.evidence.acked for each in status.policy_state.incidents.values()
        ),
        **sum_of(Spent(run["dollars"], run["tokens"]) for run in runs)._asdict(),
        "runs": runs,
        "recorded_since": rfc_3339(past.first_record and max(past.first_record, past.since)),
        **{name: value for name, value in past.as_json(status.name).items() if name != "events"},
        "status": now,
    }


def task_as_json(task: Task) -> Json:
    return {
        "id": task.id,
        "text": plain(task.text),
        "state": task.state.value,
        "summary": plain(task.summary) or None,
        "check": task.check,
        "runs": task.runs,
    }


def _words(text: str) -> str:
    return masked(plain(text.strip()))[:_LONGEST]


def _run(event: Json, ended: str | None, running: bool = False) -> Json:
    run = {name: event.get(name) for name in _KEPT}
    if not event.get("masked"):
        run = masked_data(run)
    run["ended"], run["running"] = ended, running
    if not run["started"]:
        run_id = str(run["run"])
        run["started"] = render(launch_of(run_id)) if is_run_id(run_id) else ended
    return run


def _unended(status: Status, ended: set[str]) -> Iterator[Json]:
    """The run that is at work, or whose end no watcher has seen."""
    if (run := status.policy_state.run) and run.id not in ended and run.spawned:
        folder = RunFolder(status.project.home, run.id)
        output = LogReader(folder)
        output.catch_up()
        text = (
            f"{run.successor} is at work." if output.running else f"{run.successor} has ended, with no watcher to see."
        )
        known = {"successor": run.successor, "run": run.id, "confirmed": run.confirmed, "log": str(folder.log)}
        spent = status.evidence.budget.bill_of(status.evidence.place, run.id).spent._asdict()
        end = None if output.running else render(output.printed_at or run.spawned)
        in_tree = tree_work(_snapshots(status), run.id, ended=False)
        yield _run(work_of(folder, output, in_tree) | known | spent | {"text": text}, end, output.running)


def _needs(status: Status) -> Iterator[tuple[str, str]]:
    situation = status.evidence.situation
    brief = situation.page.brief if situation.page else None
    asked = [status.waiting.question if status.waiting else "", _words(brief.waiting_on_human) if brief else ""]
    # The open question may be the start of the brief's.
    if one_line(asked[1], _LONGEST).startswith(one_line(asked[0], _LONGEST).removesuffix("…")):
        del asked[0]
    yield from (("question", text) for text in [*asked, *status.questions[:_OF_A_KIND]] if text.strip())
    yield from (("approval", f"Approve {each.task}.") for each in situation.approvals[:_OF_A_KIND])
    if more := len(status.questions[_OF_A_KIND:]) + len(situation.approvals[_OF_A_KIND:]):
        yield "approval", f"And {more:,} more, which `marvin-watch resume --json` lists."
    if situation.holder and not situation.holder.trusted:
        name = situation.holder.lease.agent
        yield "problem", f"{name} is not trusted here. If it is yours, run `marvin-watch trust {name}`."
    for task in status.evidence.tasks.in_state(TaskState.STUCK)[-_OF_A_KIND:]:
        said = f" The agent says: {task.summary}" if task.summary else ""
        yield "stuck", f"Task {task.id} is stuck: {one_line(task.text, 80).rstrip('.')}. {task.check_in_words}{said}"
    yield from (("problem", problem) for problem in status.problems[:_OF_A_KIND])
    if status.undelivered:
        yield "problem", f"{count(status.undelivered, 'alert')} not sent yet. If that lasts: `marvin-watch test-alert`."
    if status.project.home.exists() and not any(each.state in ("this machine", "heard") for each in status.watchers()):
        yield "watcher", "No watcher is running, so nobody would notice a death. Start one with `marvin-watch watch`."


def _ended_in_undo(status: Status) -> bool:
    holder = status.evidence.situation.holder
    return bool(holder and holder.trusted and holder.lease.ended(How.UNDONE))


def _is_undone(status: Status) -> bool:
    if not _ended_in_undo(status):
        return False
    with suppress(MarvinError):
        return _snapshots(status).last_undo() != 0  # It may have been taken back.
    return True


def _warnings(status: Status, runs: list[Json]) -> list[Json]:
    warnings, undone = warnings_of(runs), set[str]()
    with suppress(MarvinError):
        undone = _snapshots(status).undone_runs()
    return [each | {"undone": each["run"] in undone} for each in warnings]


def _snapshots(status: Status) -> Store:
    return Store(status.project.home.snapshots, status.project.root)


def _outcome(status: Status, finished: bool, undone: bool, warned: bool, needs: set[str]) -> tuple[str, str]:
    """The mood is "well", "attention", "trouble" or "quiet"."""
    state = status.verdict.state
    worker = status.who
    fine = "attention" if needs else "well"
    waits = any(task.state in (TaskState.PARKED, TaskState.QUEUED) for task in status.evidence.tasks.all)
    cases = (
        (state is State.BLIND, "trouble", "The shared folder cannot be read."),
        (state is State.CONTESTED, "trouble", "Two agents may be in charge."),
        (undone, "quiet", "You undid the last runs."),
        ("stuck" in needs and state not in _AT_WORK, "attention", "A task is stuck, and waits for you."),
        (finished and waits, "attention", "The last task is finished, and another waits."),
        (finished and not status.verdict.owed and warned, "attention", "The work is finished, with warnings."),
        (finished and not status.verdict.owed, fine, "The work is finished."),
        (state in _AT_WORK and "question" in needs, "attention", f"{worker} has a question for you."),
        (state is State.STARTING, fine, f"{worker} is taking over."),
        (state is State.ALIVE, fine, f"{worker} is at work."),
        (state is State.LATE, "attention", f"{worker} has gone quiet."),
        (status.paused_until, "attention", "The work is paused."),
        (state is State.GONE, "trouble", "The work has stopped."),
        (status.verdict.owed, "attention", "The work is not finished, and nobody is on it."),
        (_ended_in_undo(status), "attention" if waits else fine, "You took the undo back."),
        (waits, "attention", "A task waits, and nobody is on it."),
        (state is State.VACANT, "quiet", "Nothing has happened yet."),
    )
    otherwise = ("attention" if needs else "quiet", "Nobody is at work, and no work is waiting.")
    return next(((mood, words) for applies, mood, words in cases if applies), otherwise)
