from argparse import ArgumentParser, Namespace

from marvin_watch.base.times import SECOND, format_duration
from marvin_watch.cli import options
from marvin_watch.cli.output import pass_on_messages, warn


def arguments(parser: ArgumentParser) -> None:
    options.add_agent(parser)
    parser.add_argument(
        "--busy-for", metavar="DURATION", type=options.duration, help="excuse a silence, up to stale_after"
    )


def run(args: Namespace) -> None:
    held = (marvin := options.marvin(args)).beat(args.busy_for)
    warn(*held.warnings)
    excuse = format_duration(round(held.excused_for.total_seconds() * SECOND))
    capped = ", the longest that stale_after allows" if args.busy_for and held.excused_for < args.busy_for else ""
    print(held.message + (f" Silence is excused for {excuse}{capped}." if held.excused_for else ""))
    pass_on_messages(marvin)
