import time
from argparse import ArgumentParser, Namespace

from marvin_watch.base.times import moment
from marvin_watch.cli import options
from marvin_watch.cli.output import warn_if_local
from marvin_watch.project.locate import find_project
from marvin_watch.watcher import controls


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
    print(
        f"No launches and no death alerts until {moment(now + args.duration)}. `marvin-watch unpause` ends it sooner."
    )
