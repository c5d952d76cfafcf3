"""Doing what the policy asks for."""

import time
from contextlib import suppress
from functools import partial
from pathlib import Path

from marvin_watch.base.access import Access
from marvin_watch.base.errors import MarvinError
from marvin_watch.base.times import SECOND
from marvin_watch.handoff.budget import DEFAULT_CHARS
from marvin_watch.handoff.findings import begin_look_at, gather
from marvin_watch.handoff.markdown import handoff
from marvin_watch.memory.survey import Survey
from marvin_watch.memory.terms import Agent, Launch, StartedBy, Term, note_start
from marvin_watch.memory.writer import writing
from marvin_watch.policy.plan import Beat, Release, Spawn, TakeLease
from marvin_watch.project.locate import Project
from marvin_watch.project.settings import Settings, Successor
from marvin_watch.project.trust import seal_speakers
from marvin_watch.successors import resuming
from marvin_watch.successors.command import cli_of, command_for, tidy_after_killed_runs
from marvin_watch.successors.opening import opening
from marvin_watch.successors.progress import noting_the_tree
from marvin_watch.successors.runs import Runs
from marvin_watch.system.files import LockBusy, make_folder

# The decision is void if it took longer than this to reach the lease: we were frozen on the way.
_DECISION_KEEPS = 5 * SECOND


def look_ahead(survey: Survey | None) -> None:
    """Git works while the lease is being taken. The handoff will find its answers."""
    if survey and (holder := survey.situation.holder):
        begin_look_at(survey.project, holder.lease)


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
    successor = next((each for each in settings.successor if each.name == run.successor), None)
    if successor is None:
        raise MarvinError("it is no longer in the config")
    folder = runs.folder(run.id)
    make_folder(folder.path)
    access = successor.access if successor.preset else None
    patience = settings.launch.confirm_within
    first_lines = opening(run.agent, project.name, patience, action.failures, access, push=successor.push) + "\n"
    tidy_after_killed_runs(project, settings)  # Before the handoff lists their leavings as work.
    findings = gather(survey)
    render = partial(handoff, survey, DEFAULT_CHARS - len(first_lines), for_holder=True, findings=findings)
    seal_speakers(project)
    command = command_for(project, settings, successor, run.agent, run.token, folder)
    launcher = resuming.launcher(settings, successor, findings, folder, first_lines, partial(render, short=True))
    edits = not access or Access(access) is not Access.ORCHESTRATE  # Of the user's own command we assume it.
    _note_term(action, survey, successor, command.cwd, edits)
    with noting_the_tree(folder, command.cwd, project.channel, None if successor.cwd else findings.tree):
        prompt, spare = first_lines + render(), settings.launch.spare
        runs.start(run, command, prompt, successor.max_runtime, spare, launcher, action.dollars, bool(project.arbiter))


def _note_term(action: Spawn, survey: Survey, successor: Successor, folder: Path, edits: bool) -> None:
    run, where, cli = action.run, survey.project.home, cli_of(successor)
    agent = Agent(cli.name if cli else "", folder=str(folder), started_by=StartedBy.WATCHER)
    launch = Launch(run.id, run.successor, survey.now, edits)
    with suppress(LockBusy), where.lock():
        note_start(where, Term(run.term or "", run.agent, survey.now, agent, run.token, launch=launch))


def beat(action: Beat, project: Project) -> None:
    with writing(project, action.run.agent, action.run.token) as writer:
        writer.beat_for(action.note)


def release(action: Release, project: Project) -> None:
    with writing(project, action.run.agent, action.run.token) as writer:
        if writer.owns_term:
            writer.release(action.ending)
