from argparse import ArgumentParser, Namespace

from marvin_watch.demo.story import play


def arguments(parser: ArgumentParser) -> None:
    parser.description = (
        f"{parser.description}\n\nThe agents are stand-ins, and all happens in a temporary folder. It takes\n"
        "about 15 seconds, and needs git but no account, config or network."
    )


def run(args: Namespace) -> None:
    play()
