"""The watcher sees when the agent in charge dies or falls silent. It then alerts
you and starts a successor, if the config has one. It runs until Ctrl-C;
`marvin-watch service install` keeps it running without a terminal.
"""

import os
import threading
from argparse import ArgumentParser, Namespace
from contextlib import closing

import anyio

from marvin_watch.cli import options
from marvin_watch.cli.output import scan_progress
from marvin_watch.watcher.daemon import Daemon
from marvin_watch.watcher.journal import Journal


def arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folders", metavar="DIR", nargs="*", help="the projects to watch (default: this one)")
    parser.add_argument("--dry-run", action="store_true", help="say what would happen; write, send and launch nothing")
    options.add_json(parser)


def run(args: Namespace) -> None:
    threads_before = set(threading.enumerate())
    with scan_progress() as progress, closing(Journal(args.json)) as journal:
        anyio.run(Daemon(args.folders or [args.folder], journal, progress, dry_run=args.dry_run).run)
    for thread in set(threading.enumerate()) - threads_before:
        if not thread.daemon:
            thread.join(0.1)
            if thread.is_alive():
                os._exit(0)  # It hangs in a read or a ping, and Python would wait for it.
