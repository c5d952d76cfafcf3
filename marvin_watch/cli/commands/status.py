import time
from argparse import ArgumentParser, Namespace

from marvin_watch.cli import options
from marvin_watch.cli.output import print_json, scan_progress
from marvin_watch.project.settings import load_settings
from marvin_watch.watcher.observer import Observer
from marvin_watch.watcher.report import read_status


def arguments(parser: ArgumentParser) -> None:
    options.add_reading(parser)
    parser.add_argument("--check", action="store_true", help="one line, and the exit code of a Nagios plugin")


def run(args: Namespace) -> int:
    project, now = options.project_to_read(args), time.time_ns()
    with scan_progress() as progress:
        status = read_status(project, load_settings(project.home.config), Observer(project, now), now, progress)
    if args.json:
        print_json(status.as_json())
    else:
        print(f"{project.name}: {status.verdict.state}. {status.verdict.reason}")
    return status.health() if args.check else 0
