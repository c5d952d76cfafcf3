"""The agents are scripts, and all happens in a temporary folder. It takes about
15 seconds, and needs no account, config or network.
"""

from argparse import ArgumentParser, Namespace

from marvin_watch.demo.story import play


def arguments(parser: ArgumentParser) -> None:
    """It takes none."""


def run(args: Namespace) -> None:
    play()
