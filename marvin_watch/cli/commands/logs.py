"""A run is one successor's work from its start to its end. This prints its
replies, its tool calls, and the calls that it was not allowed to make.
"""

import sys
from argparse import ArgumentParser, Namespace

from marvin_watch.cli import options
from marvin_watch.cli.views.screen import Cell, print_line

_STYLES = {"reply": "bold", "tool": "cyan", "failed": "red", "denied": "red", "error": "red", "todo": "yellow"}


def arguments(parser: ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", nargs="?", help="a run or a successor, by name (default: the latest run)")
    parser.add_argument("-f", "--follow", action="store_true", help="keep printing until the run ends")


def run(args: Namespace) -> None:
    marvin = options.marvin(args)
    log = marvin.logs(args.run, last=1 if args.follow else None)
    print_line(Cell(f"Run {log.run}, which {'is at work' if log.running else 'has ended'}. In full: {log.file}", "dim"))
    for kind, text in marvin.follow_logs(log.run) if args.follow else log.entries:
        # Every line has our margin, so that no line of an agent's can pass for an entry.
        for number, line in enumerate(text.split("\n")):
            print_line(Cell(f"{'' if number else kind:<8}", _STYLES.get(kind, "dim")), Cell(line))
        sys.stdout.flush()
