"""The commands that keep running: the agent under `run`, the watcher, the page and the demo."""

import os
import threading
from argparse import SUPPRESS, ArgumentParser, Namespace
from collections.abc import Mapping
from contextlib import closing, suppress
from pathlib import Path

import anyio

from marvin_watch.api import Marvin
from marvin_watch.base.errors import MarvinError, UsageError
from marvin_watch.cli import options
from marvin_watch.cli.launch_warning import advise_on, end_stop, warn_of_launch
from marvin_watch.cli.output import scan_progress, warn
from marvin_watch.project.locate import Project, find_project
from marvin_watch.project.presence import needs_watcher
from marvin_watch.setup.demo import play
from marvin_watch.state.lock import is_watched
from marvin_watch.successors.terminal import (
    Opening,
    Start,
    makes_its_own_worktree,
    run_in_terminal,
    run_with_hooks_alone,
)
from marvin_watch.watcher.daemon import Daemon
from marvin_watch.watcher.journal import Journal
from marvin_watch.web.gate import Gate, host_name, token_in

PORT = 4242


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


def watch_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folders", metavar="DIR", nargs="*", help="the projects to watch (default: this one)")
    parser.add_argument("--dry-run", action="store_true", help="say what would happen; write, send and launch nothing")
    parser.add_argument("--stop", action="store_true", help="end the watcher, and let nothing start it again")
    parser.add_argument("--on-demand", action="store_true", help=SUPPRESS)  # As `run` and the hooks start it.
    options.add_json(parser)


def run_watch(args: Namespace) -> None:
    """The watcher sees when the agent in charge dies or falls silent. It then alerts
    you and starts a successor, if the config has one. It runs until Ctrl-C;
    `marvin-watch service install` keeps it running without a terminal. It takes
    over from a watcher that `run` or a hook has started.
    """
    if args.stop:
        if args.dry_run:
            raise UsageError("--stop ends the watcher. Leave out --dry-run.")
        for folder in args.folders or [args.folder]:
            ended = Marvin.open(folder).stop_watcher()
            print("Stopped the watcher. A running successor carries on." if ended else "No watcher was running.")
        return
    threads_before = set(threading.enumerate())
    with scan_progress() as progress, closing(Journal(args.json)) as journal:
        folders = args.folders or [args.folder]
        anyio.run(Daemon(folders, journal, progress, dry_run=args.dry_run, on_demand=args.on_demand).run)
    for thread in set(threading.enumerate()) - threads_before:
        if not thread.daemon:
            thread.join(0.1)
            if thread.is_alive():
                os._exit(0)  # It hangs in a read or a ping, and Python would wait for it.


def web_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folders", metavar="DIR", nargs="*", help="the projects to show (default: this one)")
    options.add_all(parser)
    parser.add_argument(
        "--port",
        metavar="N",
        type=options.checked(_port),
        default=PORT,
        help="the port (default %(default)s); 0 takes a free one",
    )
    parser.add_argument(
        "--allow-host",
        metavar="NAME",
        type=options.checked(host_name),
        action="append",
        default=[],
        help="also answer to this host name, of a proxy or a tunnel; may be repeated",
    )
    parser.add_argument(
        "--token-file", metavar="FILE", type=Path, help="keep the token here, so that the address lasts"
    )


def run_web(args: Namespace) -> None:
    """The page suits a phone as well as a desktop. It listens on this machine only,
    and prints its address with a secret token, which you need to open it.
    """
    from marvin_watch.web import app, projects  # Shell completion loads every command.

    if args.folders and args.folder:
        raise UsageError("Name the projects in one way: as DIR..., or with -C.")
    shown: Mapping[str, projects.Project]
    if args.all:
        shown = projects.Everything(options.all_folders(args))
    else:
        shown = projects.open_all(args.folders or [args.folder])
    token = token_in(args.token_file)
    listener = app.listen(args.port)
    port = listener.getsockname()[1]
    print(f"http://{app.ADDRESS}:{port}/?token={token}")
    for name in args.allow_host:
        print(f"https://{name}/?token={token}")
    print("Whoever has the token can steer your agents. Ctrl-C ends the page, and nothing else.", flush=True)
    app.serve(app.application(shown, Gate(token, port, args.allow_host)), listener)


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise ValueError("a port is a number from 0 to 65535")
    return int(text)


def demo_arguments(parser: ArgumentParser) -> None:
    """It takes none."""


def run_demo(args: Namespace) -> None:
    """The agents are scripts, and all happens in a temporary folder. It takes about
    15 seconds, and needs no account, config or network.
    """
    play()
