"""It works whether or not a watcher runs. The project is in one of these states:

alive      The agent in charge is at work, or waits for your answer.
late       It has been silent for a while, and may soon count as gone.
gone       It died, or it is silent while work waits.
idle       It is silent, but no work waits.
released   It has stepped down, or finished.
starting   A successor was started, and has not shown yet that it works.
vacant     No agent has been in charge yet.
contested  An agent that was replaced is still at work.
blind      The folder with the project's records cannot be read.
"""

import json
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from marvin_watch.base.errors import MarvinError, UsageError, describe
from marvin_watch.cli import options
from marvin_watch.cli.output import print_json, scan_progress
from marvin_watch.cli.views import nagios
from marvin_watch.cli.views.screen import is_colourful
from marvin_watch.cli.views.status import news, print_plain
from marvin_watch.project.locate import find_project
from marvin_watch.state.status import Broken, Health, Report, Reporter

_SECONDS_BETWEEN_LOOKS = 1
# Following a large channel takes at most this share of the time.
_SHARE = 1 / 10


def arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folders", metavar="DIR", nargs="*", help="show these projects in one table")
    options.add_all(parser)
    options.add_reading(parser)
    parser.add_argument("--follow", action="store_true", help="keep it up to date; into a pipe, print each change")
    parser.add_argument(
        "--check",
        action="store_true",
        help="for monitors such as Nagios: print one line, and exit 0 (OK), 1 (WARNING), 2 (CRITICAL) or 3 (UNKNOWN)",
    )


def run(args: Namespace) -> int:
    if args.check:
        return _check(args)
    reporters = _reporters(args)
    reports = _first_look(reporters)
    if not args.folders and isinstance(reports[0], Broken):
        raise MarvinError(reports[0].reason)
    code = int(any(isinstance(report, Broken) for report in reports))
    looks = _looks(reports, reporters) if args.follow else iter([reports])
    if is_colourful() and not args.json:
        from marvin_watch.cli.views import status_panel  # Only a terminal pays for loading Rich.

        status_panel.show(looks, as_table=bool(args.folders), live=args.follow)
        return code
    for number, reports in enumerate(_changes(looks)):
        if args.json:
            print(json.dumps(_as_json(reports, args), indent=None if args.follow else 2), flush=True)
        else:
            if args.follow:
                print("\n" * bool(number) + time.strftime("%b %d %H:%M:%S"))
            print_plain(reports, as_table=bool(args.folders))
    return code


def _check(args: Namespace) -> Health:
    try:
        if args.follow:
            raise UsageError("--check looks once. Leave out --follow.")
        reports = _first_look(_reporters(args))
    except Exception as error:  # Any other exit code would be read as a verdict on the project.
        reports = [Broken("marvin-watch", describe(error))]
    if args.json:
        print_json(_as_json(reports, args))
    else:
        print(nagios.line(reports))
    return nagios.worst(reports)


def _reporters(args: Namespace) -> list[Reporter]:
    if args.all:
        args.folders = options.all_folders(args)
    if not args.folders:
        return [Reporter(_name(args.channel or args.folder), partial(options.project_to_read, args))]
    if args.channel or args.folder:
        raise UsageError("Name the projects in one way: as DIR..., with -C, or with --channel.")
    return [Reporter(_name(folder), partial(find_project, folder)) for folder in args.folders]


def _name(folder: str | None) -> str:
    return Path(folder or ".").absolute().name


def _first_look(reporters: list[Reporter]) -> list[Report]:
    with scan_progress() as progress:
        return [reporter.look(progress) for reporter in reporters]


def _looks(reports: list[Report], reporters: list[Reporter]) -> Iterator[list[Report]]:
    cost = 0.0
    while True:
        yield reports
        time.sleep(max(_SECONDS_BETWEEN_LOOKS, cost / _SHARE))
        began = time.process_time()
        reports = [reporter.look() for reporter in reporters]
        cost = time.process_time() - began


def _changes(looks: Iterator[list[Report]]) -> Iterator[list[Report]]:
    before = None
    for reports in looks:
        if before != (before := [news(report) for report in reports]):
            yield reports


def _as_json(reports: list[Report], args: Namespace) -> object:
    return [report.as_json() for report in reports] if args.folders else reports[0].as_json()
