"""The watcher records the history, so time in which none ran shows as unknown."""

from argparse import ArgumentParser, Namespace

from marvin_watch.cli import options
from marvin_watch.cli.output import print_json
from marvin_watch.cli.views.history import show_history


def arguments(parser: ArgumentParser) -> None:
    options.add_since(parser)
    options.add_json(parser)


def run(args: Namespace) -> None:
    name, past = options.marvin(args)._timeline(args.since)
    if args.json:
        print_json(past.as_json(name))
    else:
        show_history(name, past)
