"""The outcome comes first, then what waits on you, and then the commits, last
reply and cost of each successor.
"""

import gc
import json
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from marvin_watch.api import Marvin
from marvin_watch.base.errors import MarvinError, describe
from marvin_watch.cli import options


def arguments(parser: ArgumentParser) -> None:
    options.add_since(parser)
    options.add_all(parser)
    options.add_json(parser)


def run(args: Namespace) -> int:
    gc.disable()  # A year makes a great many objects, and no cycles.
    if args.all:
        return _report_all(args)
    marvin = options.marvin(args)
    if args.json:
        # Indenting a year takes as long as reading it.
        print(json.dumps(marvin._report(args.since), indent=2 if sys.stdout.isatty() else None, check_circular=False))
    else:
        from marvin_watch.cli.views.report import show_report

        show_report(marvin.report(args.since))
    return 0


def _report_all(args: Namespace) -> int:
    """A project that cannot be read is named, and the others are told all the same."""
    reports, broken = [], []
    for folder in options.all_folders(args):
        try:
            reports.append(Marvin.open(folder)._report(args.since))
        except (MarvinError, OSError) as error:
            broken.append({"project": Path(folder).name, "error": describe(error)})
    if args.json:
        print(json.dumps([*reports, *broken], indent=2 if sys.stdout.isatty() else None, check_circular=False))
    else:
        from marvin_watch.cli.views.report import show_reports
        from marvin_watch.results import Report

        show_reports([Report.model_validate(report) for report in reports], broken)
    return 1 if broken else 0
