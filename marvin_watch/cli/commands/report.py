"""The outcome comes first, then what waits on you, and then the commits, last
reply and cost of each successor.
"""

import gc
import json
import sys
from argparse import ArgumentParser, Namespace

from marvin_watch.cli import options


def arguments(parser: ArgumentParser) -> None:
    options.add_since(parser)
    options.add_json(parser)


def run(args: Namespace) -> None:
    gc.disable()  # A year makes a great many objects, and no cycles.
    marvin = options.marvin(args)
    if args.json:
        # Indenting a year takes as long as reading it.
        print(json.dumps(marvin._report(args.since), indent=2 if sys.stdout.isatty() else None, check_circular=False))
    else:
        from marvin_watch.cli.views.report import show_report

        show_report(marvin.report(args.since))
