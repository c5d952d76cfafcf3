"""An agent that is silent for too long (30 minutes by default) can be replaced.
With hooks, its tool calls beat for it. If nobody is in charge, this puts you
in charge. If another agent is, it exits 3.
"""

from argparse import ArgumentParser, Namespace

from marvin_watch.base.times import SECOND, format_duration
from marvin_watch.cli import options
from marvin_watch.cli.output import pass_on_messages, warn


def arguments(parser: ArgumentParser) -> None:
    options.add_agent(parser)
    parser.add_argument(
        "--busy-for",
        metavar="DURATION",
        type=options.duration,
        help="you will be silent for this long, such as 1h (at most stale_after in the config, 4h by default)",
    )


def run(args: Namespace) -> None:
    held = (marvin := options.marvin(args)).beat(args.busy_for)
    warn(*held.warnings)
    excuse = format_duration(round(held.excused_for.total_seconds() * SECOND))
    capped = (
        ", the longest that stale_after in the config allows"
        if args.busy_for and held.excused_for < args.busy_for
        else ""
    )
    print(held.message + (f" You may be silent for {excuse}{capped}." if held.excused_for else ""))
    pass_on_messages(marvin)
