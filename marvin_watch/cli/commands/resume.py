"""The handoff has the brief, what the human said in the agent's session, and the
state of the git working tree. Printing it does not put you in charge.
"""

from argparse import ArgumentParser, Namespace

from marvin_watch.cli import options
from marvin_watch.cli.output import print_json, scan_progress
from marvin_watch.handoff.budget import DEFAULT_CHARS
from marvin_watch.handoff.data import handoff_data


def arguments(parser: ArgumentParser) -> None:
    options.add_reading(parser)
    parser.add_argument(
        "--max-chars", metavar="N", type=int, default=DEFAULT_CHARS, help="cut it to this size (default %(default)s)"
    )


def run(args: Namespace) -> None:
    marvin = options.marvin(args)
    with scan_progress() as progress:
        found = handoff_data(marvin._survey(progress)) if args.json else marvin._handoff(args.max_chars, progress)
    if args.json:
        print_json(found)
    else:
        print(found, end="")
