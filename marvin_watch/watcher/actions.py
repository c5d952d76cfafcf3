"""Doing what the policy asks for."""

import time
from contextlib import suppress
from functools import partial
from pathlib import Path

from marvin_watch.base.errors import MarvinError
from marvin_watch.base.times import SECOND
from marvin_watch.handoff.findings import gather, tasks_of
from marvin_watch.handoff.fit import DEFAULT_CHARS
from marvin_watch.handoff.keeping import begin_look_at, keep_notes
from marvin_watch.handoff.markdown import handoff
from marvin_watch.handoff.worktree import DURING
from marvin_watch.memory.ending import Ending
from marvin_watch.memory.session_notes import Source
from marvin_watch.memory.survey import Survey
from marvin_watch.memory.task_store import load_tasks, save_tasks
from marvin_watch.memory.tasks import Tasks, Turn
from marvin_watch.memory.terms import Agent, LaunchRecord, StartedBy, Term, note_start
from marvin_watch.memory.writer import Writer, writing
from marvin_watch.policy.plan import HAND_ON_TOKEN, Beat, HandOn, Release, Spawn, TakeLease
from marvin_watch.policy.state import Run
from marvin_watch.project.locate import Project
from marvin_watch.project.repository import top_of
from marvin_watch.project.settings import Settings, Successor
from marvin_watch.snapshots.store import Store
from marvin_watch.successors import start
from marvin_watch.successors.check import in_the_opening, pin
from marvin_watch.successors.command import cli_of, command_for, tidy_after_killed_runs, working_folder
from marvin_watch.successors.run_folder import RunFolder
from marvin_watch.successors.runs import Runs
from marvin_watch.successors.start import opening
from marvin_watch.system.files import LockBusy, make_folder
from marvin_watch.watcher import travel

# The decision is void if it took longer than this to reach the lease: we were frozen on the way.
_DECISION_KEEPS = 5 * SECOND


def prepare(successor: Successor, survey: Survey, settings: Settings, runs: Runs) -> None:
    """Take the snapshot. Meanwhile git works on the handoff's questions."""
    project, looking = survey.project, None
    cwd = working_folder(project, successor)
    with suppress(MarvinError, OSError):
        tidy_after_killed_runs(project, settings)  # Before their leavings pass for work.
        if holder := survey.situation.holder:
            looking = begin_look_at(project, holder.lease, tasks_of(survey))
    runs.take_snapshot(project, cwd, survey.now)
    tree = looking() if looking and not runs.no_snapshot else None
    if tree and tree.start_seen and Path(tree.folder) == top_of(cwd.resolve()):
        # The successor is told to finish these, so committing them is nothing to warn of.
        paths = {change.path for change in tree.changes if change.when == DURING}
        with suppress(MarvinError):
            if paths:
                Store(project.home.snapshots, project.root).note_to_finish(paths)


def take_lease(action: TakeLease, survey: Survey) -> None:
    """Does nothing if the holder has written since the survey."""
    run, seen = action.run, survey.memory
    with writing(survey.project, run.agent, run.token) as writer:
        memory = writer.memory
        unchanged = memory.holdings == seen.holdings and all(
            memory.verified(a) == seen.verified(a) for a in memory.pages
        )
        if unchanged and time.time_ns() - survey.now < _DECISION_KEEPS:
            writer.take_for_run(action.within)


def spawn(action: Spawn, survey: Survey, settings: Settings, runs: Runs) -> None:
    run, project = action.run, survey.project
    successor = settings.successor_named(run.successor)
    if successor is None:
        raise MarvinError("it is no longer in the config")
    travelled = _receive_work(action, survey, successor)
    if not runs.has_fresh_snapshot(working_folder(project, successor)):
        prepare(successor, survey, settings, runs)
    fault = runs.no_snapshot if successor.may_edit else None
    if fault and fault.uncommitted:
        raise MarvinError(f"no snapshot could be taken of the uncommitted work: {fault.why}")
    runs.claim_snapshot(run)
    folder = runs.folder(run.id)
    make_folder(folder.path)
    access = successor.access if successor.preset else None
    patience = settings.launch.confirm_within
    first_lines = opening(
        run.agent, project.name, patience, action.failures, access, push=successor.push, fleet=survey.has_fleet
    )
    check = pin(project, run, settings.check)
    if check.command and successor.may_edit:
        first_lines += in_the_opening(check)
    first_lines += f"\n{travelled}\n\n" if travelled else "\n"
    findings = gather(survey)
    render = partial(handoff, survey, DEFAULT_CHARS - len(first_lines), for_holder=True, findings=findings)
    command = command_for(project, settings, successor, run.agent, run.token, folder)
    launcher = start.launcher(settings, successor, findings, folder, first_lines, partial(render, short=True))
    _note_term(action, survey, successor, command.cwd)
    runs.start(
        run,
        command,
        first_lines + render(),
        successor.max_runtime,
        settings.launch.spare,
        launcher,
        action.dollars,
        arbitrated=bool(project.arbiter),
        no_undo=fault.why if fault else "",
    )


def _receive_work(action: Spawn, survey: Survey, successor: Successor) -> str:
    """If work has travelled here, the term and its notes begin in that worktree. Returns words for the handoff."""
    arrival, holder = travel.receive(survey), survey.situation.holder
    if arrival.folder and holder:
        _note_term(action, survey, successor, arrival.folder)
        source = output_of(survey.project, action.run, successor, holder.lease.start)
        keep_notes(survey.project, survey.membership.keyring, holder.lease, survey.now, source)
    return arrival.words


def output_of(project: Project, run: Run, successor: Successor, start: int) -> Source:
    """What a run prints, as the source of the notes of the term that began at `start`."""
    log, folder, cli = RunFolder(project.home, run.id).log, working_folder(project, successor), cli_of(successor)
    return Source(start, cli.name if cli else "", "", str(log), is_output=True, folder=str(folder), supervised=True)


def _note_term(action: Spawn, survey: Survey, successor: Successor, folder: Path) -> None:
    run, where, cli = action.run, survey.project.home, cli_of(successor)
    agent = Agent(cli.name if cli else "", folder=str(folder), started_by=StartedBy.WATCHER)
    launch = LaunchRecord(run.id, run.successor, survey.now, successor.may_edit)
    with suppress(LockBusy), where.lock():
        note_start(where, Term(run.term or "", run.agent, survey.now, agent, run.token, launch=launch))


def keep_tasks(project: Project, before: Tasks, after: Tasks) -> bool:
    """False if a hook or a command has changed them since `before` was read."""
    with project.home.lock():
        if load_tasks(project.home) != before:
            return False
        save_tasks(project.home, after)
        return True


def hand_on(action: HandOn, project: Project) -> bool:
    """Does nothing if the human has typed since, or another term has begun."""
    with project.home.lock():
        writer = Writer(project, project.agent, HAND_ON_TOKEN, time.time_ns())
        task = writer.tasks.open
        if writer.term == action.term and task and task.turn is Turn.HANDED:
            writer.take(force=True, command="hand-over")
            Writer(project, project.agent, HAND_ON_TOKEN, time.time_ns()).release(Ending(text="handed over"))
            return True
    return False


def beat(action: Beat, project: Project) -> None:
    with writing(project, action.run.agent, action.run.token) as writer:
        writer.beat_for(action.note)


def release(action: Release, project: Project) -> None:
    with writing(project, action.run.agent, action.run.token) as writer:
        if writer.owns_term:
            writer.release(action.ending)
