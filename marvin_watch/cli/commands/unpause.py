from argparse import ArgumentParser, Namespace

from marvin_watch.cli import options
from marvin_watch.cli.output import warn_if_local


def arguments(parser: ArgumentParser) -> None:
    options.add_agent(parser)


def run(args: Namespace) -> None:
    warn_if_local(options.marvin(args).unpause().unshared)
    print("The pause is over: deaths are reported again, and successors may be launched.")
