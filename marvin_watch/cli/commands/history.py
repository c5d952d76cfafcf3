from argparse import ArgumentParser, Namespace
from functools import partial

from marvin_watch.cli import options
from marvin_watch.cli.output import print_json
from marvin_watch.cli.views.history import show_history
from marvin_watch.project.config import positive_duration


def arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--since",
        metavar="DURATION",
        type=partial(options.duration, read=positive_duration),
        default="24h",
        help="how far to look back (default %(default)s)",
    )
    options.add_json(parser)


def run(args: Namespace) -> None:
    name, past = options.marvin(args)._timeline(args.since)
    if args.json:
        print_json(past.as_json(name))
    else:
        show_history(name, past)
