from argparse import ArgumentParser, Namespace

from marvin_watch.demo.story import play


def arguments(parser: ArgumentParser) -> None:
    parser.description = f"{parser.description} Takes about 20 seconds; needs no config and no network."


def run(args: Namespace) -> None:
    play()
