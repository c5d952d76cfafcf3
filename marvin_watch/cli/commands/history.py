import time
from argparse import ArgumentParser, Namespace

from marvin_watch.cli import options
from marvin_watch.cli.output import print_json
from marvin_watch.cli.views.history import as_json, show_history
from marvin_watch.project.config import positive_duration
from marvin_watch.project.locate import find_project
from marvin_watch.state import store
from marvin_watch.state.history import timeline
from marvin_watch.state.status import watched_until


def arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--since",
        metavar="DURATION",
        type=options.checked(positive_duration),
        default="24h",
        help="how far to look back (default %(default)s)",
    )
    options.add_json(parser)


def run(args: Namespace) -> None:
    project = find_project(args.folder)
    events, now = store.history(project.home.database), time.time_ns()
    past = timeline(events, now - args.since, now, watched_until(project, now))
    if args.json:
        print_json(as_json(project.name, past))
    else:
        show_history(project.name, past)
