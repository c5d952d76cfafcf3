"""Use it when you mean to leave the work standing. A successor that is at work
carries on; `marvin-watch stop` ends that too.
"""

from argparse import ArgumentParser, Namespace

from marvin_watch import phrases
from marvin_watch.cli import options
from marvin_watch.cli.output import warn_if_local
from marvin_watch.state import controls


def arguments(parser: ArgumentParser) -> None:
    options.add_agent(parser)
    parser.add_argument(
        "--for",
        dest="duration",
        metavar="DURATION",
        type=options.duration,
        default=controls.DEFAULT_PAUSE,
        help="how long, such as 30m or 2h (default %(default)s)",
    )


def run(args: Namespace) -> None:
    done = options.marvin(args).pause(args.duration)
    warn_if_local(done.unshared)
    print(phrases.paused(phrases.date_and_time(done.paused_until) if done.paused_until else "now"))
