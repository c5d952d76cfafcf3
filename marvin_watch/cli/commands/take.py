from argparse import ArgumentParser, Namespace

from marvin_watch.cli import options
from marvin_watch.cli.output import warn


def arguments(parser: ArgumentParser) -> None:
    options.add_agent(parser)
    options.add_note(parser)
    parser.add_argument("--force", action="store_true", help="take it even from a live holder")


def run(args: Namespace) -> None:
    held = options.marvin(args).take(args.note, args.force)
    warn(*held.warnings)
    print(held.message)
