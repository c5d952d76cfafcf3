"""`watch`. What it imports stays in memory all night, so it stands alone."""

import os
import threading
from argparse import SUPPRESS, ArgumentParser, Namespace
from contextlib import closing

import anyio

from marvin_watch.api import Marvin
from marvin_watch.base.errors import UsageError
from marvin_watch.cli import options
from marvin_watch.cli.output import scan_progress
from marvin_watch.watcher.daemon import Daemon
from marvin_watch.watcher.journal import Journal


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
