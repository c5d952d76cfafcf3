"""The commands that show the human what has happened."""

import gc
import json
import sys
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from marvin_watch.api import Marvin
from marvin_watch.base.errors import MarvinError, UsageError, describe
from marvin_watch.base.text import plain
from marvin_watch.cli import options
from marvin_watch.cli.output import print_json, scan_progress, warn
from marvin_watch.cli.views import status
from marvin_watch.cli.views.history import show_history
from marvin_watch.cli.views.screen import Cell, is_colourful, print_line
from marvin_watch.project.locate import find_project, with_worktrees
from marvin_watch.report.status import AnyStatus, Broken, Health, Reporter

_SECONDS_BETWEEN_LOOKS = 1
# Following a large channel takes at most this share of the time.
_SHARE = 1 / 10

_LOG_STYLES = {"reply": "bold", "tool": "cyan", "failed": "red", "denied": "red", "error": "red", "todo": "yellow"}

_DIFF_STYLES = {"diff ": "bold", "+++ ": "bold", "--- ": "bold", "@@": "cyan", "+": "green", "-": "red"}


def status_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folders", metavar="DIR", nargs="*", help="show these projects in one table")
    options.add_all(parser)
    options.add_reading(parser)
    parser.add_argument("--follow", action="store_true", help="keep it up to date; into a pipe, print each change")
    parser.add_argument(
        "--check",
        action="store_true",
        help="for monitors such as Nagios: print one line, and exit 0 (OK), 1 (WARNING), 2 (CRITICAL) or 3 (UNKNOWN)",
    )


def run_status(args: Namespace) -> int:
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
                print(time.strftime("\n%b %d %H:%M:%S" if number else "%b %d %H:%M:%S"))
            status.print_plain(reports, as_table=bool(args.folders))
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
        print(status.line(reports))
    return status.worst(reports)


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


def _first_look(reporters: list[Reporter]) -> list[AnyStatus]:
    with scan_progress() as progress:
        return [reporter.look(progress) for reporter in reporters]


def _looks(reports: list[AnyStatus], reporters: list[Reporter]) -> Iterator[list[AnyStatus]]:
    cost = 0.0
    while True:
        yield reports
        time.sleep(max(_SECONDS_BETWEEN_LOOKS, cost / _SHARE))
        began = time.process_time()
        reports = [reporter.look() for reporter in reporters]
        cost = time.process_time() - began


def _changes(looks: Iterator[list[AnyStatus]]) -> Iterator[list[AnyStatus]]:
    before = None
    for reports in looks:
        latest = [status.news(report) for report in reports]
        if latest != before:
            yield reports
        before = latest


def _as_json(reports: list[AnyStatus], args: Namespace) -> object:
    return [report.as_json() for report in reports] if args.folders else reports[0].as_json()


def report_arguments(parser: ArgumentParser) -> None:
    options.add_since(parser)
    options.add_all(parser)
    options.add_json(parser)


def run_report(args: Namespace) -> int:
    """The outcome comes first, then what waits on you, and then the commits, last
    reply and cost of each successor.
    """
    gc.disable()  # A year makes a great many objects, and no cycles.
    reports, broken = [], []
    places: list[str | None] = []
    if args.all:
        folders = options.all_folders(args)
    else:
        reports.append(options.marvin(args)._report(args.since))
        places.append(args.folder)
        folders = [] if args.json else _worktrees(args)
    for folder in folders:
        try:
            reports.append(Marvin.open(folder)._report(args.since))
            places.append(folder)
        except (MarvinError, OSError) as error:  # It is named, and the others are told all the same.
            broken.append({"project": Path(folder).name, "error": describe(error)})
    if args.json:
        indent = 2 if sys.stdout.isatty() else None  # Indenting a year takes as long as reading it.
        print(json.dumps([*reports, *broken] if args.all else reports[0], indent=indent, check_circular=False))
    else:
        from marvin_watch.cli.views.report import show_report, show_reports
        from marvin_watch.results import Report

        if folders:
            show_reports(list(zip(map(Report.model_validate, reports), places, strict=True)), broken)
        else:
            show_report(Report.model_validate(reports[0]), args.folder)
    return 1 if broken else 0


def _worktrees(args: Namespace) -> list[str]:
    """In the main checkout, the linked ones: the night may have been spent there."""
    root = find_project(args.folder).root
    main, *linked = with_worktrees(root)
    return [str(each) for each in linked] if root == main else []


def logs_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", nargs="?", help="a run or a successor, by name (default: the latest run)")
    parser.add_argument("-f", "--follow", action="store_true", help="keep printing until the run ends")


def run_logs(args: Namespace) -> None:
    """A run is one successor's work from its start to its end. This prints its
    replies, its tool calls, and the calls that it was not allowed to make.
    """
    marvin = options.marvin(args)
    log = marvin.logs(args.run, last=1 if args.follow else None)
    print_line(Cell(f"Run {log.run}, which {'is at work' if log.running else 'has ended'}. In full: {log.file}", "dim"))
    for kind, text in marvin.follow_logs(log.run) if args.follow else log.entries:
        # Every line has our margin, so that no line of an agent's can pass for an entry.
        for number, line in enumerate(text.split("\n")):
            print_line(Cell(f"{'' if number else kind:<8}", _LOG_STYLES.get(kind, "dim")), Cell(line))
        sys.stdout.flush()


def history_arguments(parser: ArgumentParser) -> None:
    options.add_since(parser)
    options.add_json(parser)


def run_history(args: Namespace) -> None:
    """The watcher records the history, so time in which none ran shows as unknown."""
    name, past = options.marvin(args)._timeline(args.since)
    if args.json:
        print_json(past.as_json(name))
    else:
        show_history(name, past)


def diff_arguments(parser: ArgumentParser) -> None:
    meaning = "a run or a successor, by name (default: all runs since you last had the work)"
    parser.add_argument("run", metavar="RUN", nargs="?", help=meaning)
    parser.add_argument("--stat", action="store_true", help="only list the files, with their counts of lines")


def run_diff(args: Namespace) -> None:
    """It compares the snapshots that are taken before and after each run, so it
    shows commits and uncommitted edits alike. Of your own changes it shows only
    those that you made while a run was at work.
    """
    patch = options.marvin(args).diff(args.run, stat=args.stat)
    if not patch:
        warn("No file was changed.")
    elif sys.stdout.isatty():
        for line in plain(patch).splitlines():
            print_line(Cell(line, next((style for start, style in _DIFF_STYLES.items() if line.startswith(start)), "")))
    else:  # As it is, for `git apply` and the like.
        sys.stdout.buffer.write(patch.encode(errors="surrogateescape"))
