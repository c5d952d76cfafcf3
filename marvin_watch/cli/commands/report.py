from argparse import ArgumentParser, Namespace

from marvin_watch.cli import options
from marvin_watch.cli.output import print_json
from marvin_watch.cli.views.report import show_report


def arguments(parser: ArgumentParser) -> None:
    options.add_since(parser)
    options.add_json(parser)


def run(args: Namespace) -> None:
    marvin = options.marvin(args)
    if args.json:
        print_json(marvin._report(args.since))
    else:
        show_report(marvin.report(args.since))
