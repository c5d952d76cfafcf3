"""The agents are scripts, and all happens in a temporary folder. It takes about
15 seconds, and needs git but no account, config or network.
"""

from argparse import ArgumentParser, Namespace

from marvin_watch.demo.story import play


def arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--without-git", action="store_true", help="use a plain folder, and leave out the commit")


def run(args: Namespace) -> None:
    play(with_git=not args.without_git)
