"""It compares the snapshots that are taken before and after each run, so it
shows commits and uncommitted edits alike, and none of your own changes.
"""

import sys
from argparse import ArgumentParser, Namespace

from marvin_watch.base.text import plain
from marvin_watch.cli import options
from marvin_watch.cli.output import warn
from marvin_watch.cli.views.screen import Cell, print_line

_STYLES = {"diff ": "bold", "+++ ": "bold", "--- ": "bold", "@@": "cyan", "+": "green", "-": "red"}


def arguments(parser: ArgumentParser) -> None:
    meaning = "a run or a successor, by name (default: all runs since you last had the work)"
    parser.add_argument("run", metavar="RUN", nargs="?", help=meaning)
    parser.add_argument("--stat", action="store_true", help="only list the files, with their counts of lines")


def run(args: Namespace) -> None:
    patch = options.marvin(args).diff(args.run, stat=args.stat)
    if not patch:
        warn("No file was changed.")
    elif sys.stdout.isatty():
        for line in plain(patch).splitlines():
            print_line(Cell(line, next((style for start, style in _STYLES.items() if line.startswith(start)), "")))
    else:  # As it is, for `git apply` and the like.
        sys.stdout.buffer.write(patch.encode(errors="surrogateescape"))
