"""Reminders and escalation stop for the trouble that is open now. Successors are
still started, and you still get the all-clear.
"""

from argparse import ArgumentParser, Namespace

from marvin_watch.cli import options
from marvin_watch.cli.output import warn_if_local


def arguments(parser: ArgumentParser) -> None:
    options.add_agent(parser)


def run(args: Namespace) -> None:
    done = options.marvin(args).ack()
    warn_if_local(done.unshared)
    if done.incidents:
        print("Acknowledged: you get no more reminders of this trouble. Launches and the all-clear still come.")
    else:
        print("No alert is waiting to be acknowledged.")
