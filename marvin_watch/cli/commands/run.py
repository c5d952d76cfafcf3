"""`run`, which stays beside the agent and records its end."""

from argparse import ArgumentParser, Namespace
from contextlib import suppress
from pathlib import Path

from marvin_watch.api import Marvin
from marvin_watch.base.errors import MarvinError, UsageError
from marvin_watch.cli import options
from marvin_watch.cli.launch_warning import advise_on, end_stop, warn_of_launch
from marvin_watch.cli.output import warn
from marvin_watch.project.locate import Project, find_project
from marvin_watch.project.presence import flaw_of_watcher, needs_watcher
from marvin_watch.state.lock import is_watched
from marvin_watch.successors.terminal import (
    Opening,
    Start,
    makes_its_own_worktree,
    run_in_terminal,
    run_with_hooks_alone,
)


def run_arguments(parser: ArgumentParser) -> None:
    options.add_agent(parser)
    parser.add_argument("--force", action="store_true", help="even if another agent is in charge and alive")
    parser.add_argument("--watch", action="store_true", help="start a watcher if none runs, now and from now on")
    options.add_command(parser, "the agent CLI or other program, and its arguments")


def run_run(args: Namespace) -> int:
    """Your agent runs in this terminal as usual. Your prompts are kept for a
    successor, and if the agent dies, a watcher learns of it at once. If another
    agent is in charge and alive, this exits 3.
    """
    command = options.command_in(args)
    if not command:
        raise UsageError("Name the agent to run, for example: marvin-watch run -- claude")
    project = find_project(args.folder)
    if project.home.is_old:
        from marvin_watch.setup.installation import retire_older_watcher  # Slow to import.

        project = retire_older_watcher(project)
        if flaw := flaw_of_watcher(project.home.main):
            warn(f"Restart the watcher: {flaw}.")
    advise_on(command)
    agent = args.agent or project.agent
    opening = _Return(project, agent, watch=args.watch)
    if makes_its_own_worktree(project, command):
        return run_with_hooks_alone(project, agent, command, opening)
    code = run_in_terminal(project, agent, command, force=args.force, opening=opening)
    if opening.notice and is_watched(project.home):
        with suppress(OSError):  # Once more, as the agent may have cleared the screen. The terminal may be gone.
            warn(f"The watcher is still running. {opening.notice}")
    warn_of_launch(args.folder)
    return code


class _Return(Opening):
    """It waits until the lease is ours. Before that a watcher could take the last death for a reason to launch."""

    def __init__(self, project: Project, agent: str, *, watch: bool) -> None:
        self._project, self._agent, self._watch, self.notice = project, agent, watch, ""

    def prepare(self, start: Start, scratch: Path) -> Start:
        end_stop(self._project, self._agent)
        if self._watch:
            self._start_watcher()
        elif needs_watcher(self._project.home.main):
            try:
                self._start_watcher()
            except MarvinError as error:  # Only --watch says that the agent must not work without one.
                warn(str(error))
        return start

    def _start_watcher(self) -> None:
        started, pid, log = Marvin.open(self._project.root).start_watcher()
        if started:
            self.notice = f"Its log is {log}. To stop it: marvin-watch watch --stop"
            warn(f"Started a watcher, which outlives this terminal. {self.notice}")
        else:
            warn(f"A watcher is already running{f' (process {pid})' if pid else ''}.")
