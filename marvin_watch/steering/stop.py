"""Ending this machine's successor for the human, with `stop` or `take-back`."""

import os
import time
from collections.abc import Sequence
from contextlib import ExitStack, chdir, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from marvin_watch import agents
from marvin_watch.agents.events import is_session_id
from marvin_watch.base.errors import MarvinError, Refused
from marvin_watch.base.run_ids import is_run_of, successor_of
from marvin_watch.base.times import SECOND
from marvin_watch.handoff.markdown import handoff
from marvin_watch.hooks.lease_view import holder_of
from marvin_watch.memory.ending import Ending, How
from marvin_watch.memory.survey import survey_once
from marvin_watch.memory.task_store import keep_tasks, read_tasks
from marvin_watch.memory.tasks import TaskState, Turn
from marvin_watch.memory.terms import new_token
from marvin_watch.memory.writer import Writer, writing
from marvin_watch.policy.state import Run
from marvin_watch.project.in_force import config_in_force
from marvin_watch.project.locate import Project
from marvin_watch.state import controls
from marvin_watch.successors.command import RESUME_FILE, working_folder
from marvin_watch.successors.runs import Runs
from marvin_watch.successors.terminal import Opening, Start, run_in_terminal
from marvin_watch.system import native
from marvin_watch.system.files import LockBusy, is_locked, locked
from marvin_watch.system.process_tree import SECONDS_TO_STOP

_PATIENCE = 6 * SECONDS_TO_STOP  # Time to give up on a keeper too.

HANDOFF_VARIABLE = "MARVIN_WATCH_RESUME_FILE"
_INSTEAD = "To end it and start an agent with the handoff, run: marvin-watch take-back -- COMMAND"
_LEAD = "marvin-watch: The human has taken the work back. Say in a few lines where it stands, then wait for them.\n\n"


# Ending this machine's successor for the human, whether or not a watcher runs.


class Stopped(NamedTuple):
    successors: tuple[str, ...]  # Those that were ended on this machine.
    paused_until: datetime
    unshared: str | None  # Why other machines will not hear of it.
    elsewhere: str | None  # Who still holds Marvin: a successor on another machine, or no successor at all.


def stop(project: Project, agent: str) -> Stopped:
    until, unshared = controls.stop(project, agent, time.time_ns())
    runs = end_successors(project)
    holder = None
    with suppress(MarvinError, OSError):
        holder = holder_of(project, time.time_ns())
    return Stopped(tuple(run.successor for run in runs), datetime.fromtimestamp(until / SECOND, UTC), unshared, holder)


def end_successors(project: Project) -> list[Run]:
    end(project, runs := living(project))
    for run in runs:
        with suppress(MarvinError, OSError), writing(project, run.agent, run.token) as writer:  # Or the watcher will.
            if writer.holds:
                writer.release(Ending(How.STOPPED))
    return runs


def living(project: Project) -> list[Run]:
    """The runs of which something may be alive, or about to start."""
    runs, known = Runs(project.home), controls.saved_policy_state(project).run
    strays = [
        Run(successor_of(name), project.agent, 0, name, new_token())
        for name in runs.names()
        if not (known and name == known.id) and is_locked(runs.folder(name).lock)
    ]
    return [*strays, known] if known and not runs.has_ended(known.id) else strays


def end(project: Project, targets: list[Run]) -> None:
    """Returns once nothing of them lives."""
    runs, give_up = Runs(project.home), time.monotonic() + _PATIENCE
    for run in targets:
        runs.halt(run.id)
    for run in targets:
        while not runs.inspect(run, time.time_ns()).ending:
            if time.monotonic() > give_up:
                raise MarvinError(
                    f"{run.successor} was told to end, and still runs after {_PATIENCE} s.",
                    f"Its process id is in {runs.folder(run.id).process}. End it by hand.",
                )
            time.sleep(0.05)


# `take-back`: the lease first, so that nothing is launched; then the successor's end; then the human's own session.


def take_back(project: Project, agent: str, command: Sequence[str], *, force: bool) -> int:
    if command:
        return run_in_terminal(project, agent, list(command), force=force, opening=_WithHandoff(project))
    runs = Runs(project.home)
    if not (names := runs.names()):
        raise MarvinError("No successor has run on this machine, so there is no session to open.\n", _INSTEAD)
    output, name = runs.output(names[-1]), successor_of(names[-1])
    if not (is_session_id(output.session) and (argv := output.cli.reopen(output.session))):
        raise MarvinError(f"The last run of {name} shows no session that can be opened. Nothing was ended.\n", _INSTEAD)
    successors = config_in_force(project.root).settings.successor
    successor = next((each for each in successors if is_run_of(names[-1], each.name)), None)
    folder = working_folder(project, successor) if successor else project.root
    own = successor.env.items() if successor else ()
    env = {native.variable_name(key): value.get_secret_value() for key, value in own}
    with ExitStack() as stack:
        try:  # The lease would not do: it runs out while its holder sits at the prompt.
            stack.enter_context(locked(runs.folder(names[-1]).path / "reopened.lock", patience=0))
        except LockBusy:
            raise Refused(f"The session of {name} is open in another terminal.", "Use it there, or close it.") from None
        stack.enter_context(chdir(folder))
        opening = _AfterTheSuccessor(project, env | {"PWD": str(folder)})
        return run_in_terminal(project, agent, argv, force=force, opening=opening)


class _AfterTheSuccessor(Opening):
    seconds_on_trial = 60  # The human has just ended a successor, and does not want the next for a slip.

    def __init__(self, project: Project, env: dict[str, str] | None = None) -> None:
        self.project, self.env = project, env or {}
        self._runs: list[Run] = []

    def take(self, writer: Writer, *, force: bool) -> None:
        self._runs = living(self.project)
        from_ours = any(run.token == writer.local.token for run in self._runs)
        writer.take(force=force or from_ours, command="take-back")
        # The session that opens is about the successor's task, so its first prompt begins no new one.
        tasks = read_tasks(self.project, writer.now)
        if (task := tasks.current) and not task.is_done:
            task = task.to(TaskState.OPEN, writer.now).at_turn(Turn.UNSEEN, writer.now)
            keep_tasks(self.project.home, tasks.with_changed(task._replace(session="", term=writer.term)))

    def prepare(self, start: Start, scratch: Path) -> Start:
        end(self.project, self._runs)
        return start


class _WithHandoff(_AfterTheSuccessor):
    def check(self, command: list[str], env: dict[str, str]) -> None:
        name = agents.vendor_of(command)
        super().check(agents.named(name).with_handoff(command, _LEAD) if name else command, env)

    def prepare(self, start: Start, scratch: Path) -> Start:
        super().prepare(start, scratch)
        text, file = handoff(survey_once(self.project, time.time_ns()), for_holder=True), scratch / "handoff.md"
        file.write_bytes(text.encode())
        command = [word.replace(RESUME_FILE, str(file)) for word in start.command]
        env = start.env | {HANDOFF_VARIABLE: str(file)}
        if name := agents.vendor_of(command):
            return Start(agents.named(name).with_handoff(command, _LEAD + text), env)
        # On a terminal the command keeps the keyboard. A shell would also run the handoff's lines.
        return Start(command, env, None if os.isatty(0) else file)
