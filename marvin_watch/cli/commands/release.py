"""The brief stays. If work is waiting, the watcher may start a successor for it.
If the work is finished, use `marvin-watch done` instead.
"""

from argparse import ArgumentParser, Namespace

from marvin_watch.cli import options
from marvin_watch.cli.launch_warning import warn_of_launch


def arguments(parser: ArgumentParser) -> None:
    options.add_agent(parser)
    options.add_note(parser)


def run(args: Namespace) -> None:
    agent, released = options.marvin(args).release(args.note)
    print(f"{agent} has stepped down. The brief is kept." if released else "Nobody is in charge, so nothing changed.")
    warn_of_launch(args.folder)
