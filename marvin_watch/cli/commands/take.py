"""Only one agent is in charge of a project at a time. If another agent is in
charge and alive, this exits 3.
"""

from argparse import ArgumentParser, Namespace

from marvin_watch.cli import options
from marvin_watch.cli.output import warn


def arguments(parser: ArgumentParser) -> None:
    options.add_agent(parser)
    options.add_note(parser)
    parser.add_argument("--force", action="store_true", help="even if another agent is in charge and alive")


def run(args: Namespace) -> None:
    held = options.marvin(args).take(args.note, args.force)
    warn(*held.warnings)
    print(held.message)
