import time
from argparse import ArgumentParser, Namespace

from marvin_watch.base.times import format_time
from marvin_watch.cli import options
from marvin_watch.cli.output import warn_if_local
from marvin_watch.project.locate import find_project
from marvin_watch.state import controls


def arguments(parser: ArgumentParser) -> None:
    options.add_agent(parser)
    parser.add_argument(
        "--for",
        dest="duration",
        type=options.duration,
        default=controls.DEFAULT_PAUSE,
        help="how long (default %(default)s)",
    )


def run(args: Namespace) -> None:
    project, now = find_project(args.folder), time.time_ns()
    warn_if_local(controls.pause(project, args.agent or project.agent, args.duration, now))
    until = format_time(now + args.duration)
    print(f"No launches and no death alerts until {until}. `marvin-watch unpause` ends it sooner.")
